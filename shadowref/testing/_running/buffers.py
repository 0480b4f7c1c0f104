"""The memory that an implementation is handed: its own copy, with markers around it."""

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.layouts import FILLER, footprint, laid_out
from shadowref.core import Shape
from shadowref.core.dtypes import is_code, is_float

ALIGNMENT = 64
#: NaNs with a payload that no arithmetic makes, by dtype.
_POISON = {
    "float16": 0x7EAD,
    "bfloat16": 0x7FED,
    "float32": 0x7FCADEAD,
    "float64": 0x7FFADEADDEADDEAD,
}
#: The strides that ``out`` may have, the usual ones first.
OUT_LAYOUTS = (
    *("contiguous", "fortran", "gaps", "reversed", "permuted"),
    *("fortran+gaps", "gaps+reversed", "permuted+gaps"),
)


class Guarded:
    """A copy of an array, with the same strides, in the middle of a larger buffer."""

    def __init__(
        self, like: Array, margin: int = 256, strides: Shape | None = None
    ) -> None:
        strides = like.strides if strides is None else strides
        below, highest = footprint(like.shape, strides)
        span = highest + like.itemsize if like.size else 0
        self._start = _aligned(margin) + (not like.flags.aligned)
        self._end, size = self._start + span, _aligned(self._start + span + margin)
        whole = np.full(size + ALIGNMENT, FILLER, np.uint8)
        #: All the bytes, and where among them the array's first element lies.
        self.memory = whole[-whole.ctypes.data % ALIGNMENT :][:size]
        self.offset = self._start + below
        self._layout = like.shape, like.dtype, strides
        self.array = self._view(self.memory)
        self.array.flags.writeable = like.flags.writeable
        self.fill(like)

    def surround_with_non_finite(self) -> None:
        """Put infinity and NaN in turn around the floats, and in their gaps.

        Each survives a product with 0. One wins a maximum, and the other a sigmoid.
        """
        elements, dtype = self.elements(), self.array.dtype
        if not is_float(dtype):
            return
        first = self._start % dtype.itemsize
        count = (self.memory.size - first) // dtype.itemsize
        slots: Array = np.ndarray(count, dtype, self.memory, first)
        start, end = self._start // dtype.itemsize, self._end // dtype.itemsize
        for outwards in slots[start:], slots[end:], slots[:start][::-1]:
            outwards[0::2], outwards[1::2] = np.inf, np.nan
        self.fill(elements)

    def _view(self, memory: Array) -> Array:
        shape, dtype, strides = self._layout
        return np.ndarray(shape, dtype, memory, self.offset, strides)

    def fill(self, elements: Array) -> None:
        """Put new elements in the array, and count changes from now on."""
        self.overwrite(elements)
        self._before = self.memory.copy()

    def overwrite(self, elements: Array) -> None:
        """Write to the array, even if it is read-only."""
        self._view(self.memory)[...] = elements

    def elements(self) -> Array:
        """Return a copy of what the array holds now."""
        return np.array(self._view(self.memory))

    def changed(self) -> bool:
        """Tell whether any byte was changed, in the array or around it."""
        return not np.array_equal(self.memory, self._before)

    def overrun(self) -> str | None:
        """Describe the writes outside the array, if there were any."""
        differs = self.memory != self._before
        shape, dtype, strides = self._layout
        size = dtype.itemsize
        np.ndarray((*shape, size), bool, differs, self.offset, (*strides, 1))[...] = (
            False
        )
        places = np.flatnonzero(differs)
        if not places.size:
            return None
        if places[-1] >= self._end:
            return f"up to {(places[-1] - self._end) // size + 1} elements past the end"
        if places[0] < self._start:
            count = (self._start - 1 - places[0]) // size + 1
            return f"up to {count} elements before the start"
        return "in the gaps between its elements"


def writable(array: Array) -> Array:
    """Return a copy that can be written, in the same layout unless it is broadcast."""
    if any(
        n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)
    ):
        return array.copy()
    copy = Guarded(array).array
    copy.flags.writeable = True
    return copy


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def poison(expected: Array, layout: str = "contiguous") -> Array:
    """Return what an output holds before the call: nowhere the right answer."""
    dtype = expected.dtype
    if is_code(dtype):
        marks = np.array(
            np.where(expected.view(np.uint8) == 5, 3, 5), np.uint8, order="C"
        )
        marks = marks.view(dtype)
    elif is_float(dtype):
        bits = np.full(expected.shape, _POISON[dtype.name], f"u{dtype.itemsize}")
        marks = bits.view(dtype)
    elif dtype.kind == "b":
        marks = np.array(~expected, order="C")
    else:
        marks = np.array(np.where(expected == 91, 92, 91), dtype, order="C")
    if layout == "contiguous":
        return marks
    return laid_out(marks, layout.split("+"), seed=sum(expected.shape))


def still_poisoned(actual: Array, expected: Array) -> Array:
    """Mark the elements of an output that were never written."""
    bits = f"u{expected.itemsize}"
    return np.asarray(actual.view(bits) == poison(expected).view(bits))
