"""Bringing drawn elements within one operand's own range, and keeping them varied."""

import math

import numpy as np
from numpy.random import Generator

from shadowref.casekit.bounds.bounded import Array
from shadowref.core import DType, Number, dtypes
from shadowref.core.dtypes import is_float

#: Its multiples have fractions that are spread evenly, so whole numbers stay apart.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
#: The shares of an array's elements that are put at the ends of the range.
_AT_THE_ENDS = (0, 0, 0.02, 0.3)


def representable(dtype: DType, low: float, high: float) -> tuple[Number, Number]:
    """Move two limits inward, to numbers that ``dtype`` holds. They may cross."""
    if not is_float(dtype):
        least, most = map(int, dtypes.limits(dtype))
        return math.ceil(max(low, least)), math.floor(min(high, most))
    with np.errstate(all="ignore"):
        ends = [dtype.type(low), dtype.type(high)]
        if float(ends[0]) < low:
            ends[0] = np.nextafter(ends[0], dtype.type(np.inf))
        if float(ends[1]) > high:
            ends[1] = np.nextafter(ends[1], dtype.type(-np.inf))
    return float(ends[0]), float(ends[1])


def folded_into(array: Array, low: Number, high: Number, rng: Generator) -> Array:
    """Keep the elements in the range, and fold the others into it. Ties stay ties."""
    if is_float(array.dtype):
        array = _floats(array.astype(np.float64), low, high).astype(array.dtype)
    else:
        whole = array.astype(object)
        folded = low + (whole - low) % (high - low + 1)
        array = np.asarray(folded).astype(array.dtype)
    ends = np.array([end for end in (low, high) if math.isfinite(end)], array.dtype)
    if not ends.size:
        return array
    is_moved = rng.random(array.shape) < rng.choice(_AT_THE_ENDS)
    return np.where(is_moved, rng.choice(ends, array.shape), array)


def _floats(x: Array, low: float, high: float) -> Array:
    with np.errstate(all="ignore"):
        if math.isinf(low) or math.isinf(high):  # as in a mirror
            folded = 2 * (high if math.isinf(low) else low) - x
        else:
            fraction = x * _GOLDEN_RATIO % 1
            folded = low * (1 - fraction) + high * fraction
    # NaN lies in no range. It, and what has overflowed, becomes a plain number.
    folded = np.where(np.isfinite(folded), folded, 0).clip(low, high)
    inside = np.where((low <= x) & (x <= high), x, folded)
    return inside + 0.0 if low == 0 else inside  # a reciprocal would show the -0.0
