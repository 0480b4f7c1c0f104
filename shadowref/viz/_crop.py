"""Choosing which part of a large tensor to show."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from shadowref.core import Index, Shape
from shadowref.core.indices import ravel, unravel

#: A tensor within these limits is shown whole: planes, rows, columns and cells.
_WHOLE, _WHOLE_CELLS = (8, 18, 18), 200
#: Of a larger input, at least and at most this many planes, rows and columns.
_LEAST, _MOST = (1, 5, 5), (3, 10, 10)
#: Of a larger output. It is small so that the inputs of all its cells can be shown.
_OUTPUT = (1, 4, 4)


@dataclass(frozen=True)
class Crop:
    """The planes, rows and columns that are shown of a tensor, each in order.

    A plane is the last two axes. Planes are numbered in row-major order.
    """

    shape: Shape
    planes: Sequence[int]
    rows: Sequence[int]
    columns: Sequence[int]

    def index(self, plane: int, row: int, column: int) -> Index:
        """Undo :func:`folded`."""
        index = (*unravel(plane, self.shape[:-2]), row, column)
        return index[len(index) - len(self.shape) :]

    def __iter__(self) -> Iterator[Index]:
        return (self.index(*at) for at in product(self.planes, self.rows, self.columns))


def extents(shape: Shape) -> tuple[int, int, int]:
    """Count the planes, rows and columns of a tensor of any rank."""
    *leading, rows, columns = (1, 1, *shape)
    return math.prod(leading), rows, columns


def folded(index: Index, shape: Shape) -> tuple[int, int, int]:
    """Return the plane, row and column of an index."""
    *_, row, column = (0, 0, *index)
    return ravel(index[:-2], shape[:-2]), row, column


def around_element(shape: Shape, index: Index, affordable: int) -> Crop:
    """Crop an output to at most ``affordable`` cells, with ``index`` among them."""
    sizes = list(extents(shape))
    if not _fits(shape):
        sizes = [_cut(*both) for both in zip(sizes, _OUTPUT, strict=True)]
    while math.prod(sizes) > max(affordable, 1):
        sizes[0 if sizes[0] > 1 else sizes.index(max(sizes))] -= 1
    axes = zip(folded(index, shape), sizes, extents(shape), strict=True)
    return Crop(shape, *(_widened({at}, size, extent) for at, size, extent in axes))


def around_reads(shape: Shape, reads: Sequence[Iterable[Index]]) -> Crop:
    """Crop an input. ``reads`` has each output cell's, the most important first."""
    if 0 in shape:
        return Crop(shape, (), (), ())
    if _fits(shape):
        return Crop(shape, *map(range, extents(shape)))
    places = [[folded(index, shape) for index in cell] for cell in reads]
    shown = []
    for axis, extent in enumerate(extents(shape)):
        wanted = [Counter(place[axis] for place in cell) for cell in places]
        most = extent if axis and extent <= _MOST[axis] else _MOST[axis]
        least = _cut(extent, _LEAST[axis])
        shown.append(_widened(_covering(wanted, most), least, extent))
    return Crop(shape, *shown)


def _fits(shape: Shape) -> bool:
    within = all(n <= most for n, most in zip(extents(shape), _WHOLE, strict=True))
    return within and math.prod(shape) <= _WHOLE_CELLS


def _cut(extent: int, size: int) -> int:
    """Cut an axis to ``size``, unless ellipses would take the room that this saves."""
    return extent if size > 1 and extent <= size + 2 else min(size, extent)


def _covering(wanted: list[Counter[int]], most: int) -> set[int]:
    """Take each cell's positions if they fit, and of the first cell's at least some."""
    shown: set[int] = set()
    for positions in wanted:
        if len(shown.union(positions)) <= most:
            shown.update(positions)
        elif not shown:
            # The busiest first: x @ x reads every row of x, but only one all along.
            ordered = sorted(positions, key=lambda at: (-positions[at], at))
            return {*ordered[: min(most - 1, 5)], max(positions)}
    return shown


def _widened(shown: set[int], size: int, extent: int) -> list[int]:
    """Add neighbours until there are ``size`` positions."""
    shown = set(shown) or {0}
    while len(shown) < size:
        beside = [at + step for step in (-1, 1) for at in sorted(shown)]
        fresh = dict.fromkeys(n for n in beside if 0 <= n < extent and n not in shown)
        shown.update(list(fresh)[: size - len(shown)])
    return sorted(shown)
