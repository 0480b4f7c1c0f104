"""The ``"cuda"`` back end, and the memory of tensors on ``"cuda"``."""

import functools
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from shadowref.backends.cuda import dlpack, foreign, memory
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import DEFAULT_STREAM
from shadowref.backends.cuda.driver import CudaDevice
from shadowref.backends.cuda.locks import fork_safe_lock
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.core import DType, DTypeError, Shape, Tensor
from shadowref.core.dtypes import holds_foreign
from shadowref.core.layout import Layout

_starting = fork_safe_lock()


@functools.cache
def _start() -> GpuMachine:
    return GpuMachine(CudaDevice())


def machine() -> GpuMachine:
    """Return the one machine. PyCUDA compares context objects, so threads share it."""
    with _starting:
        return _start()


def check() -> None:
    """Raise ``BackendError`` unless PyCUDA, a driver, a GPU and nvcc are all there."""
    machine()


def fenced(tensors: Iterable[Tensor]) -> AbstractContextManager[None]:
    """Keep a ``with`` block's work in order with other libraries' on these tensors."""
    arrays = [tensor._data for tensor in tensors if tensor._device == "cuda"]
    return foreign.fenced(machine().device, arrays)


def device_empty(shape: Shape, dtype: DType) -> DeviceArray:
    """Allocate a device tensor's memory."""
    return memory.empty(machine().device, shape, dtype)


def upload(array: NDArray[Any], dtype: DType) -> DeviceArray:
    """Copy a host tensor's elements to the device."""
    return memory.upload(machine().device, array, dtype)


def download(array: DeviceArray) -> NDArray[Any]:
    """Copy a device tensor's elements to the host."""
    with foreign.fenced(machine().device, [array]):
        return machine().download(array)


def array_at(layout: Layout, address: int) -> DeviceArray:
    """Describe device memory that something else keeps alive."""
    return DeviceArray.laid_out(address, layout, None)


def adopt(other: Any) -> DeviceArray:
    """Wrap another library's device array, without a copy."""
    # The interface comes first because it names a stream, and DLPack does not.
    is_foreign = holds_foreign(other)  # which it lacks
    has_interface = not is_foreign and hasattr(other, "__cuda_array_interface__")
    array = foreign.from_interface(other) if has_interface else dlpack.borrow(other)
    if has_interface and hasattr(other, "__dlpack__") and not foreign.has_stream(other):
        dlpack.wait_for(other)
    if array.address % array.dtype.itemsize:
        raise DTypeError(f"Tensor: a GPU cannot read {array.dtype} that is unaligned")
    if array.size:
        machine().device.check_address(array.address)
    return array


def lend(
    array: DeviceArray, stream: int | None, max_version: Any, *, is_copy: bool
) -> Any:
    """Return a DLPack capsule of ``array``, which is ready to use on ``stream``."""
    device = machine().device
    with foreign.fenced(device, [array]):
        if stream is not None and stream > DEFAULT_STREAM:  # -1 asks for no wait
            device.order(first=DEFAULT_STREAM, then=stream)
            device.note_borrower(array.owner)
    return dlpack.to_capsule(array, max_version, is_copy=is_copy)
