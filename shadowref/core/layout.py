"""``Layout``: how a tensor's elements lie, apart from where they start."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadowref.core.dtypes import DType, typestr
from shadowref.core.indices import row_major_strides

#: A made-up address, for NumPy to work out views from. It suits any alignment.
SOMEWHERE = 2**62


class Layout(NamedTuple):
    """All that a program assumes of a tensor. ``strides`` are in bytes."""

    #: In the byte order that the memory has.
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    aligned: bool
    device: str
    #: Whether the elements never change. See ``constants.py``.
    is_constant: bool = False

    def reach(self) -> tuple[int, int]:
        """Return the offsets of the lowest byte, and of the one after the highest."""
        if 0 in self.shape:
            return 0, 0
        steps = [(n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)]
        highest = sum(max(step, 0) for step in steps)
        return sum(min(step, 0) for step in steps), highest + self.dtype.itemsize

    def is_dense(self) -> bool:
        """Tell whether the elements leave no gaps, in whichever order they lie."""
        filled = self.dtype.itemsize
        for stride, extent in sorted(
            zip(map(abs, self.strides), self.shape, strict=True)
        ):
            if extent > 1 and stride != filled:
                return False
            filled *= extent
        return True

    def at(self, address: int, writeable: bool = True) -> NDArray[Any]:
        """Return an ndarray whose first element is at ``address``.

        Unless that is real host memory, reading or printing its elements would crash.
        """
        interface = {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": typestr(self.dtype),
            "data": (address or 1, not writeable),
        }
        array = np.asarray(SimpleNamespace(__array_interface__=interface))
        return array.view(self.dtype)  # the interface has no word for bfloat16


def layout_fields(array: Any, device: str) -> tuple[Any, ...]:
    """Return the fields of the ``Layout`` of an ndarray, or of a device's array."""
    if isinstance(array, np.ndarray):
        return array.dtype, array.shape, array.strides, array.flags.aligned, device
    strides = tuple([stride * array.dtype.itemsize for stride in array.strides])
    return array.dtype, array.shape, strides, True, device


def dense_layout(
    shape: tuple[int, ...],
    dtype: DType,
    device: str,
    order: Sequence[int] | None = None,
) -> Layout:
    """Describe elements with no gaps, whose axes lie in ``order``, or are row-major."""
    if order is None:
        strides = row_major_strides(shape, dtype.itemsize)
    else:
        steps = row_major_strides([shape[axis] for axis in order], dtype.itemsize)
        strides = tuple(steps[order.index(axis)] for axis in range(len(shape)))
    return Layout(dtype, shape, strides, True, device)
