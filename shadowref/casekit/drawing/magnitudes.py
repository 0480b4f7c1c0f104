"""Bringing drawn elements within the ``magnitude`` option, and keeping them varied."""

import math

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.ranges import representable
from shadowref.core import DType, Number, dtypes
from shadowref.core.dtypes import is_float


def magnitude_range(dtype: DType, least: float, most: float) -> tuple[Number, Number]:
    """Move the two limits inward, to numbers that ``dtype`` holds. They may cross."""
    largest = dtypes.float_format(dtype).largest if is_float(dtype) else math.inf
    return representable(dtype, least, min(most, largest))


def confined(array: Array, low: Number, high: Number) -> Array:
    """Return ``array`` with every finite magnitude from ``low`` to ``high``."""
    if is_float(array.dtype):
        return _floats(array, low, high)
    negative = array < 0
    size = np.where(negative, -array, array).astype(f"u{array.itemsize}")
    # Counting down from the top keeps large elements large.
    top = int(dtypes.limits(array.dtype)[1])
    span = min(int(high - low) + 1, np.iinfo(size.dtype).max)
    folded = np.where(size < low, low + size % span, high - (top - size) % span)
    inside = np.where((size < low) | (size > high), folded, size).astype(array.dtype)
    return np.where(negative, -inside, inside)


def _floats(array: Array, low: float, high: float) -> Array:
    size = np.abs(array, dtype=np.float64)
    # The type's own limits are cut off. Scaling by a power of two keeps the rest exact.
    top = size[size < dtypes.normal_range(array.dtype)[1]].max(initial=0)
    with np.errstate(all="ignore"):
        if top > high > 0:
            size = np.ldexp(size, math.floor(math.log2(high) - math.log2(top)))
        size = np.minimum(np.where(size < low, low + size, size), high)
    inside = np.copysign(size, array).astype(array.dtype)
    return np.where(np.isfinite(array), inside, array)
