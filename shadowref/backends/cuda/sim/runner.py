"""The ``"cuda-sim"`` back end: the GPU's source, arguments and grid, on the CPU."""

import _ctypes
import ctypes
import functools
import re
import time
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cuda.device import MAX_ARGUMENTS
from shadowref.backends.cuda.locks import fork_safe_lock
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.backends.cuda.sim import compiler
from shadowref.core import BackendError
from shadowref.core.allocation import host_empty

_ENTRY = re.compile(r"^(\w+)\(const __grid_constant__ (\w+) kernel\)", re.MULTILINE)
_ALIGNMENT = 256
#: Blocks are run in rounds of about this long, so that Ctrl-C gets through.
_ROUND_SECONDS = 0.1
#: threadIdx and its kin are globals, which all simulated devices share.
_running = fork_safe_lock()


def _runtime() -> Path:
    """Return the library that runs a grid, building it again if it was deleted."""
    return compiler.library((compiler.HERE / "threads.cpp").read_text())


class _Memory:
    def __init__(self, size: int) -> None:
        self.bytes = host_empty((size + _ALIGNMENT,), np.dtype(np.uint8))
        self.bytes.fill(0xFF)  # NaN or -1, so that a missed write shows
        start = self.bytes.ctypes.data
        self.address = start + -start % _ALIGNMENT


class _Module:
    def __init__(self, library: ctypes.CDLL, cooperative: bool) -> None:
        self.library, self.cooperative = library, cooperative
        # ctypes never unloads, and a process can map only so many libraries.
        weakref.finalize(self, _ctypes.dlclose, library._handle).atexit = False


class SimulatedDevice:
    """Device memory is host memory, and a launch is a loop."""

    name = "cuda-sim"
    blas = None

    def __init__(self) -> None:
        self._run_blocks = ctypes.CDLL(str(_runtime())).run_blocks
        self._run_blocks.restype = ctypes.c_bool

    def allocate(self, size: int) -> _Memory:
        return _Memory(size)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def compile(self, source: str) -> _Module:
        callers = [
            f'extern "C" void call_{name}(const {type_}* bytes) {{ {name}(*bytes); }}'
            for name, type_ in _ENTRY.findall(source)
        ]
        text = "\n".join(['#include "shim.h"', source, *callers])
        library = ctypes.CDLL(str(compiler.library(text, _runtime())))
        return _Module(library, "__syncthreads" in source or "__shfl" in source)

    def launch(
        self, module: _Module, kernel: str, arguments: bytes, blocks: int
    ) -> None:
        if len(arguments) > MAX_ARGUMENTS:
            raise BackendError(f"a GPU would refuse {kernel}'s arguments as too large")
        # As an attribute it is kept. Indexing would leave a new cycle at each launch.
        entry = getattr(module.library, f"call_{kernel}")
        call = (entry, arguments, module.cooperative)
        done, count = 0, 1
        while done < blocks:
            began, end = time.perf_counter(), min(done + count, blocks)
            with _running:
                if not self._run_blocks(*call, done, end, blocks):
                    raise BackendError(
                        f"{kernel} would hang: some threads wait at a barrier or a "
                        "shuffle that the others never reach"
                    )
            pace = _ROUND_SECONDS / (time.perf_counter() - began + 1e-6)
            done, count = end, max(int(count * min(pace, 16)), 1)

    def check_address(self, address: int) -> None:
        pass

    def order(self, first: int, then: int) -> None:
        pass

    def note_borrower(self, owner: Any) -> None:
        pass


@functools.cache
def machine() -> GpuMachine:
    """Return the simulated machine."""
    return GpuMachine(SimulatedDevice())


def check() -> None:
    """Raise ``BackendError`` if there is no C++ compiler."""
    compiler.command()
