"""The real device, through PyCUDA.

All work is in the *primary* context, which PyTorch and CuPy use too, and on the legacy
default stream. The context is pushed for each call and popped after it: a thread that
ends with one pushed aborts the process, and so can memory freed with none pushed.
"""

import atexit
import ctypes
import gc
import os
import time
import weakref
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cuda import nvcc
from shadowref.backends.cuda.cublas import Cublas
from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.pool import Pool
from shadowref.core import BackendError, allocation

T = TypeVar("T")

_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
_NO_TIMING = 2  # CU_EVENT_DISABLE_TIMING, which makes an event cheaper
_OLDEST_FOR_CUDA_13 = 7, 5  # a compute capability
#: Even the shortest sleep takes longer than many kernels, so a wait starts without.
_SPIN_SECONDS = 1e-3
_INSTEAD = "With no GPU, backend='cuda-sim' runs the same kernels on the CPU."


class _Owned:
    """Holds a PyCUDA object, and lets go of it with the context pushed."""

    def __init__(self, device: "CudaDevice", held: Any) -> None:
        self.held = [held]
        weakref.finalize(self, device.release, self.held)


class _Block(_Owned):
    """Memory from the driver."""

    def __init__(self, device: "CudaDevice", size: int) -> None:
        with device.current():
            super().__init__(device, device.cuda.mem_alloc(size))
        self.address, self.size = int(self.held[0]), size
        #: Whether work on a stream other than ours may still be using it.
        self.was_borrowed = False


class _Loan:
    """A block in use. It goes back to the pool with the last array that lies in it."""

    def __init__(self, pool: Pool, size: int) -> None:
        self.block = cast(_Block, pool.take(size))
        self.address = self.block.address
        weakref.finalize(self, pool.give, self.block).atexit = False


class _Current:
    """A class, because a generator that raises leaves a reference cycle behind.

    That would keep the caller's tensors alive just when memory has run out.
    """

    def __init__(self, cuda: Any, context: Any) -> None:
        self._cuda, self._context = cuda, context

    def __enter__(self) -> None:
        try:
            self._context.push()
        except self._cuda.Error as error:
            raise self._ours(error) from None

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        try:
            self._cuda.Context.pop()
        except self._cuda.Error as failure:  # a kernel's fault ruins the context
            raise self._ours(failure) from None
        if isinstance(error, self._cuda.Error):
            raise self._ours(error) from None

    def _ours(self, error: object) -> Exception:
        if isinstance(error, self._cuda.MemoryError):
            return MemoryError(f"the GPU is out of memory ({error})")
        return BackendError(f"CUDA failed: {error}")


class CudaDevice:
    """The first visible GPU. ``CUDA_VISIBLE_DEVICES`` chooses which that is."""

    name = "cuda"

    def __init__(self) -> None:
        self.cuda = cuda = _import_driver()
        try:
            cuda.init()
            self._current = _Current(cuda, cuda.Device(0).retain_primary_context())
            self.model: str = cuda.Device(0).name()
        except cuda.Error as error:
            raise BackendError(
                f"the 'cuda' back end found no usable GPU ({error}). Check nvidia-smi "
                f"and CUDA_VISIBLE_DEVICES. {_INSTEAD}"
            ) from None
        self._nvcc, self._process = nvcc.find_nvcc(), os.getpid()
        release = cuda.get_driver_version() // 1000  # 12040 is CUDA 12.4
        nvcc.check_against_driver(self._nvcc, release)
        capability = cuda.Device(0).compute_capability()
        self._architecture = "sm_{}{}".format(*capability)
        if capability < _OLDEST_FOR_CUDA_13:
            release = min(release, 12)
        self._capacity: int = cuda.Device(0).total_memory()
        self._libcuda = ctypes.CDLL("libcuda.so.1")  # for what PyCUDA does not wrap
        self._inherited: list[Any] = []
        self.blas = Cublas(self.current, self.retry_if_full, release)
        self.pool = Pool(lambda size: _Block(self, size), self._capacity)
        allocation.on_new_spare_limit(self._trim)
        atexit.register(self._trim, 0)

    def _refuse_forked_child(self) -> None:
        if os.getpid() != self._process:
            raise BackendError(
                "CUDA cannot be used in a child that was forked after its parent used "
                "it. Start processes with multiprocessing.get_context('spawn')."
            )

    def current(self) -> _Current:
        """Push the context for a ``with`` block, and turn PyCUDA's errors into ours."""
        self._refuse_forked_child()
        return self._current

    def release(self, held: list[Any]) -> None:
        """Drop the last reference to a PyCUDA object."""
        if os.getpid() != self._process:
            self._inherited.append(held)  # the parent's, and not ours to free
            return
        with self.current():
            held.clear()

    def _trim(self, limit: int | None = None) -> None:
        if os.getpid() == self._process:
            self.pool.trim(limit)

    def retry_if_full(self, action: Callable[[], T]) -> T:
        """Call ``action``. If the GPU is full, free all that we can and try again."""
        try:
            return action()
        except MemoryError:
            gc.collect()  # tensors in reference cycles hold memory too
            self._trim(0)
        return action()

    def allocate(self, size: int) -> _Loan:
        self._refuse_forked_child()
        if size > self._capacity:
            raise MemoryError(f"the GPU does not have {size:,} bytes of memory")
        loan = self.retry_if_full(lambda: _Loan(self.pool, size))
        if loan.block.was_borrowed:
            with self.current():  # that stream may be gone by now, so wait for all
                self.cuda.Context.synchronize()
            loan.block.was_borrowed = False
        return loan

    def note_borrower(self, owner: Any) -> None:
        if isinstance(owner, _Loan):
            owner.block.was_borrowed = True

    def upload(self, address: int, array: NDArray[Any]) -> None:
        with self.current():
            self.cuda.memcpy_htod(address, array.reshape(-1).view(np.uint8))

    def download(self, array: NDArray[Any], address: int) -> None:
        self.wait()
        with self.current():
            self.cuda.memcpy_dtoh(array.reshape(-1).view(np.uint8), address)

    def wait(self) -> None:
        """Wait for earlier launches by polling, so that Ctrl-C gets through."""
        with self.current():
            done, began = self.cuda.Event().record(), time.perf_counter()
            try:
                while not done.query():
                    if (waited := time.perf_counter() - began) > _SPIN_SECONDS:
                        time.sleep(min(waited / 20, 0.01))
            finally:
                del done

    def compile(self, source: str) -> _Owned:
        def load() -> _Owned:
            with self.current():
                code = nvcc.cubin(source, self._nvcc, self._architecture)
                return _Owned(self, (self.cuda.module_from_buffer(code), {}))

        return self.retry_if_full(load)

    def launch(
        self, module: _Owned, kernel: str, arguments: bytes, blocks: int
    ) -> None:
        def start() -> None:
            with self.current():
                loaded, functions = module.held[0]
                if kernel not in functions:
                    one_struct = [np.dtype((np.void, len(arguments)))]
                    functions[kernel] = loaded.get_function(kernel).prepare(one_struct)
                grid, block = (blocks, 1, 1), (BLOCK, 1, 1)
                functions[kernel].prepared_async_call(grid, block, None, arguments)

        self.retry_if_full(start)  # the driver may load a kernel only at its first use

    def check_address(self, address: int) -> None:
        ordinal = ctypes.c_int()
        with self.current():
            failed = self._libcuda.cuPointerGetAttribute(
                ctypes.byref(ordinal), _DEVICE_ORDINAL, ctypes.c_uint64(address)
            )
        if failed or ordinal.value != 0:
            raise BackendError(
                f"the array at {address:#x} is not on GPU 0, the one shadowref uses. "
                "Choose another with CUDA_VISIBLE_DEVICES."
            )

    def order(self, first: int, then: int) -> None:
        """Mark a point on one stream with an *event*, for the other to wait for."""
        library, event = self._libcuda, ctypes.c_void_p()
        with self.current():
            status = library.cuEventCreate(ctypes.byref(event), _NO_TIMING)
            if not status:
                status = library.cuEventRecord(
                    event, ctypes.c_void_p(first)
                ) or library.cuStreamWaitEvent(ctypes.c_void_p(then), event, 0)
                library.cuEventDestroy_v2(event)  # the wait stays in force
        if status:
            raise BackendError(
                f"cannot make stream {then:#x} wait for stream {first:#x} (CUDA error "
                f"{status}). An array's stream must live as long as the array."
            )


def _import_driver() -> Any:
    if find_spec("pycuda") is None:
        raise BackendError(
            "the 'cuda' back end needs PyCUDA. In shadowref's checkout, run "
            f"`pip install '.[cuda13]'`, or '.[cuda12]' for CUDA 12. {_INSTEAD}"
        )
    try:
        return import_module("pycuda.driver")
    except ImportError as error:
        raise BackendError(
            f"PyCUDA cannot load NVIDIA's driver ({error}). Install the driver, and "
            f"check it with nvidia-smi. {_INSTEAD}"
        ) from None
