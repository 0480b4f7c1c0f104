"""Selections of elements: some positions on each axis, and all their combinations.

The planner uses them to say which part of a node is read.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from shadowref.core.exp import Exp, Shape

#: An axis: its extent, and the positions that are selected on it.
Factor: TypeAlias = tuple[int, range]


@dataclass(frozen=True)
class Grid:
    """Positions on an axis that a reshape has made out of several.

    The last two tokens of each sentence are no range of rows, once a batch has been
    flattened into a matrix. They are a range on each of the axes that it had before.
    """

    factors: tuple[Factor, ...]

    def __len__(self) -> int:
        return math.prod(len(along) for _, along in self.factors)


#: Ranges here never run backwards.
Positions: TypeAlias = range | Grid
Selection: TypeAlias = tuple[Positions, ...]


def whole(node: Exp) -> tuple[range, ...]:
    """Select every element."""
    return tuple(map(range, node.shape))


def shape_of(part: Selection) -> Shape:
    """Return the shape of the selected elements."""
    return tuple(map(len, part))


def broadcast_from(part: Selection, shape: Shape) -> Selection:
    """Select what ``part`` reads of an operand that is broadcast from ``shape``."""
    axes = zip(part[len(part) - len(shape) :], shape, strict=True)
    return tuple(along if extent > 1 else range(extent) for along, extent in axes)


def as_range(along: Positions) -> range:
    """Return a range itself, or one that holds a grid."""
    if isinstance(along, range):
        return along
    (_, outer), *inner = along.factors
    row = math.prod(extent for extent, _ in inner)
    return range(outer[0] * row, (outer[-1] + 1) * row)


def filled(along: Positions, unit: int = 1) -> range:
    """Fill the gaps between some positions, out to multiples of ``unit``."""
    along = as_range(along)
    return range(along[0] // unit * unit, (along[-1] // unit + 1) * unit)


def hull(one: Positions, other: Positions) -> Positions:
    """Return the fewest evenly spaced positions that hold both."""
    if one == other:
        return one
    a, b = as_range(one), as_range(other)
    step = math.gcd(a[0] - b[0], *(r.step for r in (a, b) if len(r) > 1))
    return range(min(a[0], b[0]), max(a[-1], b[-1]) + 1, step or 1)


def cut_out(node: Exp, have: Selection, want: Selection) -> Exp:
    """Index ``want`` out of a node that holds just the elements ``have``."""
    if have == want:
        return node
    for axis, (held, wanted) in enumerate(zip(have, want, strict=True)):
        if isinstance(wanted, Grid) and wanted != held:
            node = _cut_grid(node, axis, as_range(held), wanted)
    key = tuple(
        slice(None) if isinstance(w, Grid) or w == h else _slice_of(as_range(h), w)
        for h, w in zip(have, want, strict=True)
    )
    return node if node.shape == shape_of(want) else node[key]


def _slice_of(held: range, wanted: range) -> slice:
    step = wanted.step // held.step if len(wanted) > 1 else 1
    return slice(held.index(wanted[0]), held.index(wanted[-1]) + 1, step)


def _cut_grid(node: Exp, axis: int, held: range, grid: Grid) -> Exp:
    before, after = node.shape[:axis], node.shape[axis + 1 :]
    skipped = (slice(None),) * axis
    (_, outer), *inner = grid.factors
    rows = node[(*skipped, _slice_of(held, as_range(grid)))]
    split = rows.reshape(*before, len(filled(outer)), *(n for n, _ in inner), *after)
    key = [_slice_of(filled(outer), outer), *(_slice_of(range(n), r) for n, r in inner)]
    return split[(*skipped, *key)].reshape(*before, len(grid), *after)


def reshaped(part: Selection, old: Shape, new: Shape) -> Selection | None:
    """Select the same elements after a reshape, or return ``None`` if nothing can."""
    pending: list[Factor] = []
    for along, extent in zip(part, old, strict=True):
        pending += along.factors if isinstance(along, Grid) else [(extent, along)]
    pending, result = _merged(pending), []
    for missing in reversed(new):
        own: list[Factor] = []
        while missing > 1:
            extent, along = pending.pop()
            if missing % extent:  # the new axis ends inside this one
                halves = None if extent % missing else _split(along, missing)
                if halves is None:
                    return None
                pending.append((extent // missing, halves[0]))
                extent, along = missing, halves[1]
            own.insert(0, (extent, along))
            missing //= extent
        own = _merged(own) or [(1, range(1))]
        result.append(own[0][1] if len(own) == 1 else Grid(tuple(own)))
    return tuple(reversed(result))


def _merged(factors: Sequence[Factor]) -> list[Factor]:
    """Join neighbouring axes, wherever one range can select the same on both."""
    result: list[Factor] = []
    for width, columns in factors:
        if width == 1:
            continue
        while result and (both := _joined(result[-1][1], columns, width)):
            width, columns = result.pop()[0] * width, both
        result.append((width, columns))
    return result


def _joined(rows: range, columns: range, width: int) -> range | None:
    step = columns.step if len(columns) > 1 else rows.step * width
    first, last = rows[0] * width + columns[0], rows[-1] * width + columns[-1]
    is_even = len(rows) == 1 or step * len(columns) == rows.step * width
    return range(first, last + 1, step) if is_even else None


def _split(along: range, width: int) -> tuple[range, range] | None:
    """Undo ``_joined``: find the rows and the columns that give these positions."""
    (top, left), (bottom, right) = divmod(along[0], width), divmod(along[-1], width)
    rows = range(top, bottom + 1, max(along.step // width, 1))
    columns = range(left, right + 1, along.step)
    return (
        (rows, columns) if columns and _joined(rows, columns, width) == along else None
    )
