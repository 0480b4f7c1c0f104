"""The ``"cuda"`` back end, and the memory of tensors on ``"cuda"``."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.driver import CudaDevice
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.locks import fork_safe_lock
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.core import DType, DTypeError, Exp, Shape, Tensor, dtypes
from shadowref.core.indices import row_major_strides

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
    machine().assign(target, root)


def device_empty(shape: Shape, dtype: DType) -> DeviceArray:
    """Allocate a device tensor's memory."""
    return machine().gpu.empty(shape, dtype)


def upload(array: NDArray[Any], dtype: DType) -> DeviceArray:
    """Copy a host tensor's elements to the device."""
    return machine().gpu.upload(array, dtype)


def download(array: DeviceArray) -> NDArray[Any]:
    """Copy a device tensor's elements to the host."""
    return machine().gpu.download(array)


def adopt(owner: Any) -> DeviceArray:
    """Wrap another library's ``__cuda_array_interface__``, without a copy."""
    interface = owner.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise DTypeError("Tensor: a masked CUDA array is not supported")
    found = np.dtype(interface["typestr"])
    dtype = dtypes.supported(found, "Tensor")
    address, read_only = interface["data"]
    shape = tuple(map(int, interface["shape"]))
    strides = interface.get("strides") or row_major_strides(shape, dtype.itemsize)
    if found != dtype or any(n % dtype.itemsize for n in (address, *strides)):
        raise DTypeError(
            f"Tensor: a GPU cannot read {found} that is unaligned or byte-swapped"
        )
    if interface.get("stream") == 0:
        raise ValueError("Tensor: __cuda_array_interface__ forbids a stream of 0")
    steps = tuple(int(stride) // dtype.itemsize for stride in strides)
    array = DeviceArray(int(address), shape, steps, dtype, owner, not read_only)
    if array.size:
        machine().gpu.device.adopt(array.address, interface.get("stream"))
    return array
