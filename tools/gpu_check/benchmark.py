"""Time each workload beside PyTorch and CuPy, on the very same device memory."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

import shadowref as sr
from benchmarks.small import network, step_in_numpy, step_in_shadowref
from shadowref.backends.cuda.runner import machine
from tools.gpu_check.peers import peers, release_memory
from tools.gpu_check.report import Row, failure
from tools.gpu_check.stand_in import SIMULATED
from tools.gpu_check.workload import LARGE, SMALL, Workload
from tools.gpu_check.workloads import with_the_same_kernels, workloads

CALLS, ROUNDS = (1, 1) if SIMULATED else (20, 4)
_STEP, _STEP_SIDE = "a compiled training step", 8 if SIMULATED else 28
#: The bytes of a copy, and the copies that take as long as queueing a round of calls.
_COPIED, _DELAYING_COPIES = (2**16, 1) if SIMULATED else (2**30, 40)
#: Below this many seconds Python may be what takes the time, so the GPU's is given too.
_QUICK = 1e-3
BANDWIDTH_TARGET = 0.8
#: PyTorch's time over ours, for each kind of workload. Any other must be level.
SPEED_TARGETS = {"fused": 2, "compute": 1 / 1.5}
#: How far two libraries' results may differ, as a share of the largest element.
AGREEMENT = {"float32": 1e-3, "float16": 1e-2, "bfloat16": 2e-2}


def _device() -> Any:
    return machine().device


def seconds(call: Callable[[], Any], first: Callable[[], Any] | None = None) -> float:
    """Return the time per call in a stream of them. All use the default stream."""
    best, device = math.inf, _device()
    for _ in range(ROUNDS):
        with device.current():
            (first or call)()  # keeps the GPU busy while Python prepares the next
            start, end = device.cuda.Event(), device.cuda.Event()
            start.record()
            for _ in range(CALLS):
                call()
            end.record().synchronize()
            best = min(best, start.time_till(end) / 1e3 / CALLS)
            del start, end  # while the context is pushed
    return best


def copy_bandwidth() -> float:
    """Return the bytes per second, read plus written, of the driver's own copy."""
    device = _device()
    a, b = device.allocate(_COPIED), device.allocate(_COPIED)
    copy = partial(device.cuda.memcpy_dtod, a.address, b.address, _COPIED)
    return 2 * _COPIED / seconds(copy)


def device_seconds(call: Callable[[], Any]) -> float:
    """Return the GPU's own time for a call: copies hold it up until all are queued."""
    device = _device()
    a, b = device.allocate(_COPIED), device.allocate(_COPIED)

    def delay() -> None:
        for _ in range(_DELAYING_COPIES):
            device.cuda.memcpy_dtod_async(a.address, b.address, _COPIED)

    return seconds(call, delay)


def host_seconds(call: Callable[[], Any]) -> float:
    """Return the time that Python takes to queue one call, which bounds the rate."""
    best = math.inf
    for _ in range(ROUNDS):
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
    return best


def measure(workload: Workload, bandwidth: float, libraries: dict[str, Any]) -> Row:
    inputs = workload.inputs("cuda")
    result = workload.run(workload.inputs("cuda") if workload.in_place else inputs)
    theirs = {
        name: peer_call(workload, name, library, inputs, result)
        for name, library in libraries.items()
        if getattr(workload, name)
    }
    read = [t for place, t in enumerate(inputs) if place not in workload.unread]
    moved = sum(t.size * t.dtype.itemsize for t in (*read, result))
    call = partial(workload.run, inputs)
    ours = seconds(call)
    figures = {"ms": ours * 1e3, "host_ms": host_seconds(call) * 1e3}
    if workload.kind != "compute":
        figures["share_of_copy"] = moved / ours / bandwidth
    figures |= {f"times_{name}": seconds(peer) / ours for name, peer in theirs.items()}
    if ours < _QUICK and "torch" in theirs:
        queued = device_seconds(call)
        figures["gpu_ms"] = queued * 1e3
        figures["gpu_times_torch"] = device_seconds(theirs["torch"]) / queued
    detail = ", ".join(f"{key} {value:.3g}" for key, value in figures.items())
    if SIMULATED:
        return Row("benchmark", workload.name, "ok", f"MEANINGLESS TIMINGS: {detail}")
    return Row("benchmark", workload.name, verdict(workload, figures), detail, figures)


def peer_call(
    workload: Workload,
    name: str,
    library: Any,
    inputs: list[sr.Tensor],
    ours: sr.Tensor,
) -> Callable[[], Any]:
    """Return a peer's call, once it has computed what we did."""
    arrays = [library.from_dlpack(t) for t in inputs[: len(workload.shapes)]]
    if name == "torch":
        arrays += workload.torch_saved(library, *arrays)
    call = partial(getattr(workload, name), library, *arrays)
    check_agreement(ours, sr.Tensor(call()), name)
    return call


def check_agreement(ours: sr.Tensor, theirs: sr.Tensor, name: str) -> None:
    def largest(e: sr.Exp) -> float:
        return float(sr.reduce_except_dim(sr.reshape(abs(e), (1, -1)), "maximum", 0))

    allowed = AGREEMENT[ours.dtype.name] * largest(theirs)
    if ours.shape != theirs.shape or not largest(ours - theirs) <= allowed:
        raise AssertionError(f"the result differs from {name}'s")


def verdict(workload: Workload, figures: dict[str, float]) -> str:
    if figures.get("share_of_copy", 1) < BANDWIDTH_TARGET:
        return "MISS"
    if "times_torch" not in figures:
        return "not run"
    target = SPEED_TARGETS.get(workload.kind, 1)
    return "ok" if figures["times_torch"] >= target else "MISS"


def training_step() -> Row:
    """Time the demo's step under ``compile`` and without, once it agrees with NumPy."""
    arrays = network(_STEP_SIDE, np.random.default_rng(0))
    tensors = [sr.Tensor(array).to("cuda") for array in arrays]
    plain = partial(step_in_shadowref, sr)
    compiled = sr.compile(plain)
    for _ in "recorded", "recorded again", "replayed":
        compiled(*tensors)
        step_in_numpy(np, *arrays)
    for tensor, array in zip(tensors, arrays, strict=True):
        np.testing.assert_allclose(tensor.numpy(), array, rtol=1e-4, atol=1e-6)
    figures = {
        "ms": 1e3 * seconds(lambda: compiled(*tensors)),
        "ms_without_compile": 1e3 * seconds(lambda: plain(*tensors)),
    }
    detail = ", ".join(f"{key} {value:.2f}" for key, value in figures.items())
    return Row("benchmark", _STEP, "ok", "MEANINGLESS TIMINGS: " * SIMULATED + detail)


def compile_kernels(number: int) -> None:
    """Leave a workload's kernels in the disk cache. ``measure`` reports any failure."""
    workload = (workloads(SMALL) if SIMULATED else with_the_same_kernels())[number]
    with suppress(Exception):
        result = workload.run(workload.inputs("cuda"))
        check_agreement(result, result, "itself")


def main() -> None:
    chosen = workloads(SMALL if SIMULATED else LARGE)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(compile_kernels, range(len(chosen))))
    bandwidth, libraries = copy_bandwidth(), peers("torch", "cupy")
    if "torch" in libraries:  # or its convolutions would round their operands
        libraries["torch"].backends.cudnn.allow_tf32 = False
    said = "MEANINGLESS TIMINGS: " * SIMULATED + f"{bandwidth / 1e9:.0f} GB/s"
    Row("benchmark", f"copy on {_device().model}", "ok", said).emit()
    for workload in chosen:
        try:
            measure(workload, bandwidth, libraries).emit()
        except Exception as error:
            failure("benchmark", workload.name, error).emit()
        release_memory(libraries)
    try:
        training_step().emit()
    except Exception as error:
        failure("benchmark", _STEP, error).emit()


if __name__ == "__main__":
    main()
