"""The ``"cuda"`` back end, and the memory of tensors on ``"cuda"``."""

import functools
from typing import Any

from numpy.typing import NDArray

from shadowref.backends.cuda import dlpack, foreign
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import DEFAULT_STREAM
from shadowref.backends.cuda.driver import CudaDevice
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.locks import fork_safe_lock
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.core import DType, DTypeError, Exp, Shape, Tensor
from shadowref.core.graph import postorder

_starting = fork_safe_lock()


@functools.cache
def _start() -> GpuMachine:
    return GpuMachine(Gpu(CudaDevice()))


def machine() -> GpuMachine:
    """Return the one machine. PyCUDA compares context objects, so threads share it."""
    with _starting:
        return _start()


def check() -> None:
    """Raise ``BackendError`` unless PyCUDA, a driver, a GPU and nvcc are all there."""
    machine()


def assign(target: Tensor, root: Exp) -> None:
    """Fill ``target`` from ``root``."""
    tensors = [target, *(node for node in postorder(root) if isinstance(node, Tensor))]
    arrays = [tensor._data for tensor in tensors if tensor.device == "cuda"]
    with foreign.fenced(machine().gpu.device, arrays):
        machine().assign(target, root)


def device_empty(shape: Shape, dtype: DType) -> DeviceArray:
    """Allocate a device tensor's memory."""
    return machine().gpu.empty(shape, dtype)


def upload(array: NDArray[Any], dtype: DType) -> DeviceArray:
    """Copy a host tensor's elements to the device."""
    return machine().gpu.upload(array, dtype)


def download(array: DeviceArray) -> NDArray[Any]:
    """Copy a device tensor's elements to the host."""
    gpu = machine().gpu
    with foreign.fenced(gpu.device, [array]):
        return gpu.download(array)


def adopt(other: Any) -> DeviceArray:
    """Wrap another library's device array, without a copy."""
    # The interface comes first because it names a stream, and DLPack does not.
    has_interface = hasattr(other, "__cuda_array_interface__")
    array = foreign.from_interface(other) if has_interface else dlpack.borrow(other)
    if array.address % array.dtype.itemsize:
        raise DTypeError(f"Tensor: a GPU cannot read {array.dtype} that is unaligned")
    if array.size:
        machine().gpu.device.check_address(array.address)
    return array


def lend(
    array: DeviceArray, stream: int | None, max_version: Any, *, is_copy: bool
) -> Any:
    """Return a DLPack capsule of ``array``, which is ready to use on ``stream``."""
    device = machine().gpu.device
    with foreign.fenced(device, [array]):
        if stream is not None and stream > DEFAULT_STREAM:  # -1 asks for no wait
            device.order(first=DEFAULT_STREAM, then=stream)
    return dlpack.to_capsule(array, max_version, is_copy=is_copy)
