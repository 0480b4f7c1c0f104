"""The one cuBLAS call that products need, through ctypes."""

import ctypes
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.nvcc import toolkit
from shadowref.core import BackendError, DType
from shadowref.core.dtypes import is_bfloat16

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
#: For each dtype: the data type, the compute type, and the type of alpha and beta.
_TYPES = {
    "float16": (2, 68, ctypes.c_float),
    "bfloat16": (14, 68, ctypes.c_float),
    "float32": (0, 68, ctypes.c_float),
    "float64": (1, 70, ctypes.c_double),
}
_NO_REDUCED_PRECISION = 16  # 16-bit partial sums stay in float32; TF32 stays off
_DEFAULT_ALGORITHM = -1
_NOT_INITIALIZED, _ALLOC_FAILED, _ARCH_MISMATCH, _NOT_SUPPORTED = 1, 3, 8, 15
#: For each release of CUDA, newest first, where its wheel puts the library.
_WHEEL_FOLDERS = {13: "cu13", 12: "cublas"}


class Matrices(NamedTuple):
    """A stack of matrices in device memory. Steps are in elements."""

    memory: DeviceArray
    pitch: int
    stack_step: int
    #: Whether each column lies together, and not each row.
    by_columns: bool


class _NotSupported(BackendError):
    """cuBLAS works, but not for these types."""


class Cublas:
    """A handle of our own: another library's may have TF32 turned on."""

    def __init__(
        self,
        context: Callable[[], AbstractContextManager[None]],
        retry_if_full: Callable[[Callable[[], None]], None],
        driver_release: int,
    ) -> None:
        self._context, self._retry_if_full = context, retry_if_full
        self._driver_release = driver_release
        self._handle = _POINTER()
        self._has_bfloat16: bool | None = None
        self._lock = threading.Lock()  # ctypes drops the GIL

    def _start(self) -> None:
        library, handle = _library(self._driver_release), _POINTER()
        status = library.cublasCreate_v2(ctypes.byref(handle))
        if status == _NOT_INITIALIZED:  # which is also what a full GPU gives
            raise MemoryError("cuBLAS did not start (status 1). Is the GPU full?")
        _check(status)
        _check(library.cublasSetMathMode(handle, _NO_REDUCED_PRECISION))
        self._handle = handle

    def multiplies(self, dtype: DType, empty: Callable[[], DeviceArray]) -> bool:
        """Tell whether it has products of a float type. Older GPUs lack bfloat16.

        cuBLAS has no way to ask but to try. ``empty`` allocates one element.
        """
        if not is_bfloat16(dtype):
            return True
        if self._has_bfloat16 is None:
            factor = Matrices(empty(), pitch=1, stack_step=1, by_columns=False)
            try:
                self.gemm(factor, factor, empty(), (1, 1, 1, 1), alpha=1, beta=0)
                self._has_bfloat16 = True
            except _NotSupported:
                self._has_bfloat16 = False
        return self._has_bfloat16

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
        data, compute, scalar = _TYPES[out.dtype.name]

        def multiply() -> None:
            if not self._handle:
                self._start()
            status = _library(self._driver_release).cublasGemmStridedBatchedEx(
                *(self._handle, rhs.by_columns, lhs.by_columns, columns, rows, terms),
                ctypes.byref(scalar(alpha)),
                *(rhs.memory.address, data, rhs.pitch, rhs.stack_step),
                *(lhs.memory.address, data, lhs.pitch, lhs.stack_step),
                ctypes.byref(scalar(beta)),
                *(out.address, data, columns, rows * columns),
                *(stack, compute, _DEFAULT_ALGORITHM),
            )
            _check(status)

        with self._context(), self._lock:  # a forked child is refused before it waits
            self._retry_if_full(multiply)


def _check(status: int) -> None:
    if status == _ALLOC_FAILED:
        raise MemoryError("cuBLAS is out of device memory")
    if status in (_ARCH_MISMATCH, _NOT_SUPPORTED):
        raise _NotSupported(f"cuBLAS has no such product on this GPU (status {status})")
    if status:
        raise BackendError(f"cuBLAS failed with status {status}")


def _candidates(driver_release: int) -> Iterator[str]:
    """Yield the libraries to try. One newer than the driver would load, then fail."""
    wheels = find_spec("nvidia")
    for release, folder in _WHEEL_FOLDERS.items():
        if release <= driver_release:
            yield (name := f"libcublas.so.{release}")
            for root in (wheels and wheels.submodule_search_locations) or ():
                yield str(Path(root, folder, "lib", name))
            yield str(toolkit() / "lib64" / name)


@functools.cache
def _library(driver_release: int) -> ctypes.CDLL:
    for candidate in _candidates(driver_release):
        try:
            library = ctypes.CDLL(candidate)
        except OSError:
            continue
        # Without argtypes, ctypes would cut addresses to 32 bits.
        library.cublasSetMathMode.argtypes = [_POINTER, _INT]
        library.cublasGemmStridedBatchedEx.argtypes = _GEMM
        return library
    extra = "cuda13" if driver_release >= 13 else "cuda12"
    raise BackendError(
        "float products on 'cuda' need a cuBLAS that a driver for CUDA "
        f"{driver_release} can run, and none was found. In shadowref's checkout, run "
        f"`pip install '.[{extra}]'`, or set CUDA_HOME to a toolkit that has it."
    )
