"""The one cuBLAS call that products need, through ctypes."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from shadowref.backends.cuda.array import DeviceArray
from shadowref.core import BackendError

_POINTER, _INT, _LONG = ctypes.c_void_p, ctypes.c_int, ctypes.c_longlong
#: Address, type, leading dimension and stack step.
_MATRIX: list[Any] = [_POINTER, _INT, _INT, _LONG]
_GEMM: Any = [
    _POINTER,
    *[_INT] * 5,
    _POINTER,
    *_MATRIX * 2,
    _POINTER,
    *_MATRIX,
    *[_INT] * 3,
]
#: By itemsize: the data type, the compute type, and the type of alpha and beta.
_TYPES = {
    2: (2, 68, ctypes.c_float),
    4: (0, 68, ctypes.c_float),
    8: (1, 70, ctypes.c_double),
}
_NO_REDUCED_PRECISION = 16  # partial sums of float16 stay in float32; TF32 stays off
_DEFAULT_ALGORITHM = -1
_ALLOC_FAILED = 3


class Matrices(NamedTuple):
    """A stack of matrices in device memory. Steps are in elements."""

    address: int
    pitch: int
    stack_step: int
    #: Whether each column lies together, and not each row.
    by_columns: bool


class Cublas:
    """A handle of our own: another library's may have TF32 turned on."""

    def __init__(self, context: Callable[[], AbstractContextManager[None]]) -> None:
        self._context = context
        self._handle = _POINTER()
        self._lock = threading.Lock()  # ctypes drops the GIL

    def gemm(
        self,
        lhs: Matrices,
        rhs: Matrices,
        out: DeviceArray,
        extents: tuple[int, int, int, int],
        alpha: float,
        beta: float,
    ) -> None:
        """Set ``out = alpha * lhs @ rhs + beta * out``.

        cuBLAS is column-major, so it sees each matrix transposed. Handing it the
        factors in the other order gives the transposed product, which is ours.
        """
        stack, rows, terms, columns = extents
        data, compute, scalar = _TYPES[out.dtype.itemsize]
        library = _library()
        with self._context(), self._lock:  # a forked child is refused before it waits
            if not self._handle:
                _check(library.cublasCreate_v2(ctypes.byref(self._handle)))
                _check(library.cublasSetMathMode(self._handle, _NO_REDUCED_PRECISION))
            status = library.cublasGemmStridedBatchedEx(
                *(self._handle, rhs.by_columns, lhs.by_columns, columns, rows, terms),
                ctypes.byref(scalar(alpha)),
                *(rhs.address, data, rhs.pitch, rhs.stack_step),
                *(lhs.address, data, lhs.pitch, lhs.stack_step),
                ctypes.byref(scalar(beta)),
                *(out.address, data, columns, rows * columns),
                *(stack, compute, _DEFAULT_ALGORITHM),
            )
        _check(status)


def _check(status: int) -> None:
    if status == _ALLOC_FAILED:
        raise MemoryError("cuBLAS is out of device memory")
    if status:
        raise BackendError(f"cuBLAS failed with status {status}")


def _candidates() -> Iterator[str]:
    wheels = find_spec("nvidia")
    for name, folder in ("libcublas.so.13", "cu13"), ("libcublas.so.12", "cublas"):
        yield name
        for root in (wheels and wheels.submodule_search_locations) or ():
            yield str(Path(root, folder, "lib", name))
        yield str(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64", name))


@functools.cache
def _library() -> ctypes.CDLL:
    for candidate in _candidates():
        try:
            library = ctypes.CDLL(candidate)
        except OSError:
            continue
        # Without argtypes, ctypes would cut addresses to 32 bits.
        library.cublasSetMathMode.argtypes = [_POINTER, _INT]
        library.cublasGemmStridedBatchedEx.argtypes = _GEMM
        return library
    raise BackendError(
        "float products on 'cuda' need cuBLAS, which was not found. Run "
        "`pip install nvidia-cublas`, or set CUDA_HOME to a toolkit that has it."
    )
