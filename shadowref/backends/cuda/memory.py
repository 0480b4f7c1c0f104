"""Making device arrays, and copying between them and the host."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import Device
from shadowref.core import DType, Shape
from shadowref.core.allocation import host_empty
from shadowref.core.indices import row_major_strides

#: An array keeps its gaps if they and it are at most this many times its size.
_MAX_SPREAD = 4


def empty(device: Device, shape: Shape, dtype: DType) -> DeviceArray:
    """Allocate an array."""
    size = math.prod(shape) * dtype.itemsize
    buffer = device.allocate(size) if size else None
    return DeviceArray.dense(buffer.address if buffer else 0, shape, dtype, buffer)


def upload(device: Device, array: NDArray[Any], dtype: DType) -> DeviceArray:
    """Copy a host array into fresh, dense device memory of ``dtype``."""
    result = empty(device, array.shape, dtype)
    copy_in(device, result, array)
    return result


def copy_in(device: Device, out: DeviceArray, array: NDArray[Any]) -> None:
    """Fill a dense device array from the host."""
    if array.dtype.kind == "b":  # C++ takes true for 1, but Pillow writes 255
        array = array.view(np.uint8) != 0
    if array.size:
        device.upload(out.address, np.ascontiguousarray(array, out.dtype))


def copy_out(device: Device, array: DeviceArray) -> NDArray[Any]:
    """Copy a dense device array to the host."""
    result = host_empty(array.shape, array.dtype)
    if array.size:
        device.download(result, array.address)
    return result


def part_to_upload(array: NDArray[Any]) -> tuple[NDArray[Any], tuple[int, ...], int]:
    """Keep the strides if that moves little more, so that a broadcast stays small.

    Return a view to upload, and the strides and offset of ``array`` in the copy.
    """
    if array.flags.c_contiguous:
        return array, row_major_strides(array.shape), 0
    once = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    strides = tuple(stride // array.itemsize for stride in array.strides)
    low, high = DeviceArray(0, array.shape, strides, array.dtype, None).reach
    is_ragged = any(stride % array.itemsize for stride in array.strides)
    if is_ragged or high - low > _MAX_SPREAD * once.size:
        steps = zip(row_major_strides(once.shape), array.strides, strict=True)
        return once, tuple(step if original else 0 for step, original in steps), 0
    lowest = array[tuple(slice(-1 if s < 0 else 0, None) for s in strides)]
    return as_strided(lowest, (high - low,), (array.itemsize,)), strides, -low
