"""One library's process. Apart, thread pools cannot disturb each other."""

import contextlib
import gc
import math
import os
import time
from collections.abc import Iterator
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.libraries import LIBRARIES, Runner
from benchmarks.suites import SUITES

SAMPLES = 100_000


def resident(field: str) -> int:
    """Read VmRSS, the bytes in memory now, or VmHWM, their peak. Linux only."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split(field + ":")[1].split()[0])


def first_call(run: Runner, in_place: bool) -> dict[str, Any]:
    """Time a cold call, and keep a sample of its result to compare."""
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before, start = resident("VmRSS"), time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    grown = resident("VmHWM") - before
    array = np.asarray(result)
    places = np.random.default_rng(1).integers(array.size, size=SAMPLES)
    return {
        "first_call": seconds,
        "extra_bytes": max(grown - (0 if in_place else array.nbytes), 0),
        "output_bytes": array.nbytes,
        "layout": (array.shape, str(array.dtype), array.flags.c_contiguous),
        "sample": array.flat[places].astype(float),
    }


def best_time(run: Runner, budget: float) -> float:
    """Return the fastest call of as many as fit ``budget`` seconds, two at least."""
    times: list[float] = []
    spent = 0.0
    while len(times) < 2 or spent < budget:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        spent += times[-1]
        del result
    time.sleep(0.1)  # idle threads spin for a while, into the next library's turn
    return min(times)


def operations(run: Runner) -> float:
    """Have PyTorch count the arithmetic of its products and convolutions."""
    aten = import_module("torch").ops.aten
    counter = import_module("torch.utils.flop_counter").FlopCounterMode

    def attention(q: Any, k: Any, _: Any, *options: Any, **named: Any) -> float:
        is_causal = options[1:2] == (True,)
        return 4 * math.prod(q) * k[-2] / (2 if is_causal else 1)

    def its_gradients(
        _: Any, q: Any, k: Any, v: Any, *rest: Any, **named: Any
    ) -> float:
        return 2.5 * attention(q, k, v, *rest[2:])  # five products, in place of two

    uncounted = {
        aten._scaled_dot_product_flash_attention_for_cpu: attention,
        aten._scaled_dot_product_flash_attention_for_cpu_backward: its_gradients,
    }
    with counter(display=False, custom_mapping=uncounted) as counting:
        run()
    return float(counting.get_total_flops())


def requests(parent: Connection) -> Iterator[Any]:
    with contextlib.suppress(EOFError):
        while True:
            yield parent.recv()


def serve(library: str, threads: int, parent: Connection) -> None:
    """Answer ``("load", suite, number)`` and ``("time", seconds)`` requests."""
    run: Any = None
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    for request in requests(parent):
        if request[0] == "time":
            parent.send(best_time(run, request[1]))
            continue
        run = None
        gc.collect()
        workload = SUITES[request[1]][request[2]]
        inputs = workload.inputs(np.random.default_rng(0))
        _, recipe, bind = LIBRARIES[library]
        workload.prepare("shadowref" if recipe == "shadowref" else "torch")
        run = bind(workload, inputs, threads)
        input_bytes = sum(array.nbytes for array in inputs)
        report = first_call(run, workload.in_place) | {"input_bytes": input_bytes}
        if library == "torch":
            report["operations"] = operations(run)
        parent.send(report)
