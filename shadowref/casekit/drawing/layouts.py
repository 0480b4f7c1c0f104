"""The same elements, laid out in memory in other ways."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array

_USUAL = ("fortran", "gaps", "reversed", "read-only", "permuted")
#: What each value of the ``layout`` option may do to an array.
QUIRKS = {"contiguous": (), "any": _USUAL, "raw": (*_USUAL, "unaligned", "big-endian")}

#: Fills the gaps. In every dtype it is a large number that a stray read will show.
FILLER = 0x7B


def footprint(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """Return how far above the lowest address the first element and the highest lie.

    Both are in the strides' unit, be that bytes or elements.
    """
    reach = [max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True)]
    return -sum(step for step in reach if step < 0), sum(map(abs, reach))


def laid_out(array: Array, quirks: Collection[str], seed: int) -> Array:
    """Copy ``array`` into fresh memory that has all of ``quirks``."""
    rng, ndim = np.random.default_rng(seed), array.ndim
    order = np.arange(ndim)
    if "fortran" in quirks:
        order = order[::-1]
    elif "permuted" in quirks:
        order = rng.permutation(order)
    steps, margins = np.ones(ndim, int), np.zeros(ndim, int)
    if ndim and "gaps" in quirks:
        margins[rng.integers(ndim)] = 1
        steps[rng.integers(ndim)] = rng.integers(1, 4)
    extents = np.array(array.shape, int)[order]
    is_swapped = "big-endian" in quirks and array.itemsize > 1
    dtype = array.dtype.newbyteorder(">" if is_swapped else "=")
    shape, offset = extents * steps + margins, int("unaligned" in quirks)

    memory = np.full(offset + shape.prod() * dtype.itemsize, FILLER, np.uint8)
    if dtype.kind == "b":
        memory[:] = 1  # any other byte is not a bool
    whole: Array = np.ndarray(tuple(shape), dtype, memory, offset)
    key: tuple[Any, ...] = (*map(slice, margins, shape, steps), ...)
    view: Array = whole[key]
    if ndim and "reversed" in quirks:
        view = np.flip(view, tuple(set(rng.integers(ndim, size=2))))
    view = view.transpose(np.argsort(order))
    view[...] = array
    view.flags.writeable = "read-only" not in quirks
    return view
