"""The machine's two limits: its peak arithmetic, and the bandwidth of its memory."""

import ctypes
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_TRIES, _ROUNDS = 8, 2 * 10**6


class Limits(NamedTuple):
    #: Additions and multiplications of float32 in a second.
    operations: float
    #: The bytes that ``memcpy`` reads and writes in a second.
    bandwidth: float


@cache
def _multiply_add() -> Any:
    """Compile peak.c for this very processor."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "peak.so")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        source = Path(__file__).with_name("peak.c")
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.run([*compiler, *flags, source, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).multiply_add
    function.argtypes = ctypes.c_long, ctypes.c_float, ctypes.POINTER(ctypes.c_float)
    function.restype = ctypes.c_double
    return function


def _best_rate(work: Callable[[int], float], threads: int) -> float:
    """``work`` takes a thread's number, and returns how much it has done."""
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            done = sum(pool.map(work, range(threads)))
            rates.append(done / (time.perf_counter() - start))
    return max(rates)


def measured(threads: int) -> Limits:
    """Measure both now, since on a shared machine they drift."""
    source, target = np.ones((2, threads, 2**24 // threads))
    multiply_add = _multiply_add()

    def copy(thread: int) -> float:
        np.copyto(target[thread], source[thread])
        return 2 * source[thread].nbytes

    return Limits(
        _best_rate(lambda _: multiply_add(_ROUNDS, 0.5, ctypes.c_float()), threads),
        _best_rate(copy, threads),
    )


def reading(threads: int) -> float:
    """Measure the bytes a second that are only read, from far more than any cache."""
    source = np.ones((threads, 2**26 // threads), np.int64)
    return _best_rate(lambda n: source[n].nbytes * source[n].max(), threads)


if __name__ == "__main__":
    for count in sorted({1, len(os.sched_getaffinity(0))}):
        operations, bandwidth = measured(count)
        print(
            f"{count} threads: {operations / 1e9:.0f} GFLOP/s,",
            f"{bandwidth / 1e9:.0f} GB/s",
        )
