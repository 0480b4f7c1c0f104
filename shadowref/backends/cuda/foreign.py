"""Other libraries' device arrays, and keeping our work in order with theirs.

A *stream* is a queue of work for the GPU. Work on different streams may overlap, so a
library that writes an array on its stream while we read it on ours would race with us.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import DEFAULT_STREAM, Device
from shadowref.core import DTypeError, dtypes
from shadowref.core.indices import row_major_strides


class _Producer:
    """Keeps another library's array alive, and knows which streams work on it."""

    def __init__(self, array: Any, stream: int | None) -> None:
        self._array, self._stream = array, stream
        # The protocol has an array keep its stream alive, but CuPy's do not.
        cupy = sys.modules.get("cupy")
        from_cupy = cupy is not None and isinstance(array, cupy.ndarray)
        self._keep_alive = cupy and from_cupy and cupy.cuda.get_current_stream()

    def streams(self) -> set[int]:
        """Return the stream that it named when it was wrapped, and the one now."""
        if self._stream is None:
            return set()
        now = self._array.__cuda_array_interface__.get("stream")
        return {self._stream, now or DEFAULT_STREAM} - {DEFAULT_STREAM}


def has_stream(producer: Any) -> bool:
    """Tell whether an interface speaks of streams. JAX's and PyTorch's do not."""
    return "stream" in producer.__cuda_array_interface__


def from_interface(producer: Any) -> DeviceArray:
    """Wrap a ``__cuda_array_interface__``, without a copy."""
    interface = producer.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise DTypeError("Tensor: a masked CUDA array is not supported")
    found = np.dtype(interface["typestr"])
    dtype = dtypes.supported(found, "Tensor")
    address, read_only = interface["data"]
    shape = tuple(map(int, interface["shape"]))
    strides = interface.get("strides") or row_major_strides(shape, dtype.itemsize)
    if found != dtype or any(n % dtype.itemsize for n in strides):
        raise DTypeError(
            f"Tensor: a GPU cannot read {found} that is unaligned or byte-swapped"
        )
    if interface.get("stream") == 0:
        raise ValueError("Tensor: __cuda_array_interface__ forbids a stream of 0")
    steps = tuple(int(stride) // dtype.itemsize for stride in strides)
    owner = _Producer(producer, interface.get("stream"))
    return DeviceArray(int(address), shape, steps, dtype, owner, not read_only)


@contextmanager
def fenced(device: Device, arrays: Iterable[DeviceArray]) -> Iterator[None]:
    """Order the block's launches between the earlier and later work on ``arrays``.

    Only streams wait for each other here. The host carries on.
    """
    owners = [array.owner for array in arrays if isinstance(array.owner, _Producer)]
    streams = {stream for owner in owners for stream in owner.streams()}
    for stream in streams:
        device.order(first=stream, then=DEFAULT_STREAM)
    try:
        yield
    finally:
        for stream in streams:
            device.order(first=DEFAULT_STREAM, then=stream)
