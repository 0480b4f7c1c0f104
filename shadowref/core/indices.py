"""Index arithmetic, and indices that come from data."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from shadowref.core.dtypes import Scalar


def ravel(index: Sequence[int], shape: Sequence[int]) -> int:
    """Count the elements that come before ``index`` in row-major order."""
    position = 0
    for i, extent in zip(index, shape, strict=True):
        position = position * extent + i
    return position


def unravel(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    """Undo :func:`ravel`."""
    index = []
    for extent in reversed(shape):
        position, i = divmod(position, extent)
        index.append(i)
    return tuple(reversed(index))


def broadcast_index(index: Sequence[int], shape: Sequence[int]) -> tuple[int, ...]:
    """Return where an operand of ``shape`` is read when it is broadcast.

    The axes line up from the right, and one of extent 1 always gives index 0.
    """
    trailing = index[len(index) - len(shape) :]
    return tuple([i if n > 1 else 0 for i, n in zip(trailing, shape, strict=True)])


def indices_in(box: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """Yield a box's indices in row-major order.

    ``itertools.product`` would first list each range, and a lazy axis may be vast.
    """
    if not box:
        yield ()
    elif all(box):
        for outer in indices_in(box[:-1]):
            yield from ((*outer, i) for i in box[-1])


def row_major_strides(shape: Sequence[int], itemsize: int = 1) -> tuple[int, ...]:
    """Return how far :func:`ravel` moves for one step along each axis."""
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent
    return tuple(reversed(strides))


def with_item(per_axis: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    """Return a shape, an index or a box with another item for one axis."""
    return (*per_axis[:axis], item, *per_axis[axis + 1 :])


def merged_axes(
    shape: Sequence[int], axes: Sequence[int]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Drop extents of 1, and merge neighbours that are both in ``axes`` or both not.

    Return the new shape, and which of its axes stand for ``axes``.
    """
    long = (axis for axis, extent in enumerate(shape) if extent != 1)
    runs = [
        (math.prod(shape[axis] for axis in run), is_chosen)
        for is_chosen, run in itertools.groupby(long, axes.__contains__)
    ]
    chosen = tuple(axis for axis, (_, is_chosen) in enumerate(runs) if is_chosen)
    return tuple(extent for extent, _ in runs), chosen


def as_index(
    value: Scalar, limit: int, function: str, operand: str, lowest: int = 0
) -> int:
    """Return ``value`` as an integer in ``range(lowest, limit)``, or refuse it."""
    number = value.item()
    if math.isfinite(number) and number == int(number) and lowest <= number < limit:
        return int(number)
    raise IndexError(
        f"{function}: {operand} holds {value}, but an index must be a whole number "
        f"that is at least {lowest} and below {limit}"
    )
