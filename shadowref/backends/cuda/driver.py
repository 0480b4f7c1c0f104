"""The real device, through PyCUDA.

All work is in the *primary* context, which PyTorch and CuPy use too, and on the legacy
default stream. The context is pushed for each call and popped after it: a thread that
ends with one pushed aborts the process, and so can memory freed with none pushed.
"""

import atexit
import ctypes
import fcntl
import hashlib
import os
import shutil
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cuda.cublas import Cublas
from shadowref.backends.cuda.device import BLOCK, cache_folder, writing_to
from shadowref.core import BackendError

#: Without contraction into FMA, each step of a map rounds as it does on the CPU.
#: nvcc warns about pieces that a tree does not use, which users can do nothing about.
NVCC_OPTIONS = ["-std=c++17", "--fmad=false", "--disable-warnings"]
_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
_INSTEAD = "With no GPU, backend='cuda-sim' runs the same kernels on the CPU."


class _Owned:
    """Holds a PyCUDA object, and lets go of it with the context pushed."""

    def __init__(self, device: "CudaDevice", held: Any) -> None:
        self.held = [held]
        weakref.finalize(self, device.release, self.held)


class _Memory(_Owned):
    def __init__(self, device: "CudaDevice", block: Any) -> None:
        super().__init__(device, block)
        self.address = int(block)


class CudaDevice:
    """The first visible GPU. ``CUDA_VISIBLE_DEVICES`` chooses which that is."""

    name = "cuda"

    def __init__(self) -> None:
        self._cuda = cuda = _import_driver()
        try:
            cuda.init()
            self._context = cuda.Device(0).retain_primary_context()
            self.model: str = cuda.Device(0).name()
        except cuda.Error as error:
            raise BackendError(
                f"the 'cuda' back end found no usable GPU ({error}). Check nvidia-smi "
                f"and CUDA_VISIBLE_DEVICES. {_INSTEAD}"
            ) from None
        self._nvcc, self._process = find_nvcc(), os.getpid()
        self._inherited: list[Any] = []
        self.blas = Cublas(self.current)
        with self.current():
            self._pool = import_module("pycuda.tools").DeviceMemoryPool()
        atexit.register(self._close)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Push the context, and turn PyCUDA's errors into ours."""
        if os.getpid() != self._process:
            raise BackendError(
                "CUDA cannot be used in a child that was forked after its parent used "
                "it. Start processes with multiprocessing.get_context('spawn')."
            )
        try:
            self._context.push()
            try:
                yield
            finally:
                self._cuda.Context.pop()
        except self._cuda.MemoryError as error:
            raise MemoryError(f"the GPU is out of memory ({error})") from None
        except self._cuda.Error as error:
            raise BackendError(f"CUDA failed: {error}") from None

    def release(self, held: list[Any]) -> None:
        """Drop the last reference to a PyCUDA object."""
        if os.getpid() != self._process:
            self._inherited.append(held)  # the parent's, and not ours to free
            return
        with self.current():
            held.clear()

    def _close(self) -> None:
        if os.getpid() == self._process:
            with self.current():
                self._pool.stop_holding()

    def allocate(self, size: int) -> _Memory:
        with self.current():
            # Asking is slow, but the pool overflows on absurd sizes.
            if size > 2**36 and size > self._cuda.mem_get_info()[1]:
                raise MemoryError(f"the GPU does not have {size:,} bytes of memory")
            return _Memory(self, self._pool.allocate(size))

    def upload(self, address: int, array: NDArray[Any]) -> None:
        with self.current():
            self._cuda.memcpy_htod(address, array.reshape(-1).view(np.uint8))

    def download(self, array: NDArray[Any], address: int) -> None:
        self.wait()
        with self.current():
            self._cuda.memcpy_dtoh(array.reshape(-1).view(np.uint8), address)

    def wait(self) -> None:
        """Wait for earlier launches by polling, so that Ctrl-C gets through."""
        with self.current():
            done, began = self._cuda.Event().record(), time.perf_counter()
            try:
                while not done.query():
                    time.sleep(min((time.perf_counter() - began) / 20, 0.01))
            finally:
                del done

    def compile(self, source: str) -> _Owned:
        compiler = import_module("pycuda.compiler")
        folder = cache_folder("cuda")
        # PyCUDA's cache is not written atomically, so one process at a time may use it.
        digest = hashlib.sha256(source.encode()).hexdigest()
        lock_file = folder / f"{digest[:2]}.lock"
        with writing_to(folder), lock_file.open("w") as lock, self.current():
            fcntl.flock(lock, fcntl.LOCK_EX)
            module = compiler.SourceModule(
                source,
                nvcc=self._nvcc,
                options=list(NVCC_OPTIONS),
                no_extern_c=True,  # or templates would be forbidden
                cache_dir=str(folder),
            )
            return _Owned(self, (module, {}))

    def launch(
        self, module: _Owned, kernel: str, arguments: bytes, blocks: int
    ) -> None:
        with self.current():
            compiled, functions = module.held[0]
            if kernel not in functions:
                one_struct = [np.dtype((np.void, len(arguments)))]
                functions[kernel] = compiled.get_function(kernel).prepare(one_struct)
            grid, block = (blocks, 1, 1), (BLOCK, 1, 1)
            functions[kernel].prepared_async_call(grid, block, None, arguments)

    def adopt(self, address: int, stream: int | None) -> None:
        """Check that foreign memory is on this GPU, and wait for writes to it."""
        library, ordinal = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        with self.current():
            failed = library.cuPointerGetAttribute(
                ctypes.byref(ordinal), _DEVICE_ORDINAL, ctypes.c_uint64(address)
            )
            if failed or ordinal.value != 0:
                raise BackendError(
                    f"the array at {address:#x} is not on GPU 0, the one shadowref "
                    "uses. Choose another with CUDA_VISIBLE_DEVICES."
                )
            if stream not in (None, 1) and library.cuStreamSynchronize(
                ctypes.c_void_p(stream)
            ):
                raise BackendError(f"cannot wait for the array's stream, {stream:#x}")


def _import_driver() -> Any:
    if find_spec("pycuda") is None:
        raise BackendError(
            "the 'cuda' back end needs PyCUDA. In shadowref's checkout, run "
            f"`pip install '.[cuda]'`. {_INSTEAD}"
        )
    try:
        return import_module("pycuda.driver")
    except ImportError as error:
        raise BackendError(
            f"PyCUDA cannot load NVIDIA's driver ({error}). Install the driver, and "
            f"check it with nvidia-smi. {_INSTEAD}"
        ) from None


def find_nvcc() -> str:
    """Return the path of NVIDIA's compiler."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=toolkit)
    if nvcc is None:
        raise BackendError(
            "the 'cuda' back end compiles kernels with nvcc, which was not found. "
            "Install the CUDA toolkit, and put nvcc on PATH or set CUDA_HOME."
        )
    return nvcc
