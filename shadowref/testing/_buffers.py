"""The memory that an implementation is handed: its own copy, between guard bands."""

import numpy as np

from shadowref.testing._bounded import Array
from shadowref.testing._layouts import footprint

#: In every dtype this byte makes a large number, so that a stray read shows.
_GUARD = 0x7B
_ALIGNMENT = 64
#: NaNs with a payload that no arithmetic makes, by itemsize.
_POISON = {2: 0x7EAD, 4: 0x7FCADEAD, 8: 0x7FFADEADDEADDEAD}


class Guarded:
    """A copy of an array, with the same strides, in the middle of a larger buffer."""

    def __init__(self, like: Array, margin: int = 256) -> None:
        below, highest = footprint(like.shape, like.strides)
        span = highest + like.itemsize if like.size else 0
        self._memory = np.full(span + 2 * (margin + _ALIGNMENT), _GUARD, np.uint8)
        self._start = margin + -(self._memory.ctypes.data + margin) % _ALIGNMENT
        self._start += not like.flags.aligned
        self._end = self._start + span
        self.array: Array = np.ndarray(
            like.shape, like.dtype, self._memory, self._start + below, like.strides
        )
        self.array[...] = like
        self.array.flags.writeable = like.flags.writeable
        self._before = self._memory.copy()

    def changed(self) -> bool:
        """Tell whether any byte was changed, in the array or around it."""
        return not np.array_equal(self._memory, self._before)

    def overrun(self) -> str | None:
        """Describe the writes outside the array, if there were any."""
        places = np.flatnonzero(self._memory != self._before)
        size = self.array.itemsize
        if places.size and places[-1] >= self._end:
            return f"up to {(places[-1] - self._end) // size + 1} elements past the end"
        if places.size and places[0] < self._start:
            count = (self._start - 1 - places[0]) // size + 1
            return f"up to {count} elements before the start"
        return None


def poison(expected: Array) -> Array:
    """Return what an output holds before the call: nowhere the right answer."""
    dtype = expected.dtype
    if dtype.kind == "f":
        return np.full(
            expected.shape, _POISON[dtype.itemsize], f"u{dtype.itemsize}"
        ).view(dtype)
    if dtype.kind == "b":
        return np.array(~expected, order="C")
    return np.array(np.where(expected == 91, 92, 91), dtype, order="C")


def still_poisoned(actual: Array, expected: Array) -> Array:
    """Mark the elements of an output that were never written."""
    bits = f"u{expected.itemsize}"
    return np.asarray(actual.view(bits) == poison(expected).view(bits))
