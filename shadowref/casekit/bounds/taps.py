"""Bounds for windows over several axes, from tables of where their taps lie.

A *table* has a row for each tap and a column for each output along one axis. It holds
positions in the source, and -1 where a tap meets no data.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded, joined, moved
from shadowref.casekit.bounds.products import product
from shadowref.casekit.bounds.reductions import identity, summed
from shadowref.casekit.bounds.rules import Rules
from shadowref.core import Windows

#: A batch whose patches have more elements than this is taken an image at a time.
_MOST_PATCHES = 2**21


def table_of(along: Windows) -> Array:
    """Return the table of some windows."""
    starts = np.arange(along.number) * along.stride - along.before
    places = starts + np.arange(along.size)[:, None] * along.dilation
    return np.where((places >= 0) & (places < along.extent), places, -1)


def table_of_ranges(ranges: Sequence[range]) -> Array:
    """Return the table of windows whose positions are listed."""
    starts, steps, counts = np.transpose([(r.start, r.step, len(r)) for r in ranges])
    taps = np.arange(counts.max())[:, None]
    return np.where(taps < counts, starts + taps * steps, -1)


def tables_of(windows: Sequence[Windows]) -> list[Array]:
    """Return for each axis the positions that each window meets."""
    return [table_of_ranges([w.reads(i) for i in range(w.number)]) for w in windows]


def _taken(array: Array, table: Array, axis: int, filler: object) -> Array:
    """Replace an axis by two: taps, and outputs."""
    slot = np.full_like(array, filler, shape=np.take(array, [0], axis).shape)
    return np.take(np.concatenate([array, slot], axis), table, axis)


def fold_tables(tables: Sequence[Array], ufunc: np.ufunc, array: Array) -> Array:
    """Fold the windows of the last axes. Give it ``tables``, and it is a ``Fold``."""
    start = identity(ufunc, array.dtype)
    axes = list(enumerate(tables, array.ndim - len(tables)))
    # The axes that shrink go first, or one that grows would multiply their full length.
    axes.sort(key=lambda pair: pair[1].shape[1] / max(array.shape[pair[0]], 1))
    for axis, table in axes:
        array = ufunc.reduce(
            _taken(array, table, axis, start), axis, array.dtype, initial=start
        )
    return array


def averaged(
    src: Bounded, tables: Sequence[Array], counts: Array, rules: Rules
) -> Bounded:
    """Bound the sum of each window, divided by its count."""
    add_up, least = (partial(fold_tables, tables, f) for f in (np.add, np.minimum))
    return summed(src, add_up, rules, 1 / np.maximum(counts, 1), least=least)


def outer_product(vectors: Sequence[Array]) -> Array:
    """Multiply a count for each axis into a count for each output."""
    return np.asarray(math.prod(np.ix_(*vectors)))


def _patches(tables: Sequence[Array], groups: int, array: Array) -> Array:
    """Turn (images, channels, ...) into (images, groups, terms, outputs)."""
    images, channels = array.shape[:2]
    for axis, table in reversed(list(enumerate(tables, 2))):
        array = _taken(array, table, axis, 0)
    array = array.transpose(0, 1, *range(2, array.ndim, 2), *range(3, array.ndim, 2))
    taps, outputs = (math.prod(table.shape[i] for table in tables) for i in (0, 1))
    return array.reshape(images, groups, channels // groups * taps, outputs)


def convolved(
    src: Bounded,
    filters: Bounded,
    bias: Bounded | None,
    tables: Sequence[Array],
    rules: Rules,
) -> Bounded:
    """Bound a convolution, as (images, groups, filters, outputs).

    ``src`` is (images, channels, ...), and ``filters`` (groups, filters, terms).
    """
    images, channels, *extents = src.value.shape
    if (
        images > 1
        and images * channels * math.prod(t.size for t in tables) > _MOST_PATCHES
    ):
        each = (src[n : n + 1] for n in range(images))
        return joined([convolved(x, filters, bias, tables, rules) for x in each], 0)
    # The filler of the patches is an exact 0, with no interval and no summands.
    plain = bounded(src.value, src.error)
    groups, count, _ = filters.value.shape
    patches, weights = moved(plain, partial(_patches, tables, groups)), filters
    if bias is not None:  # one more term, so a kernel may start its sums from it
        ones = np.ones((images, groups, 1, patches.value.shape[-1]), src.dtype)
        patches = joined([patches, bounded(ones)], -2)
        weights = joined(
            [filters, moved(bias, lambda x: x.reshape(groups, count, 1))], -1
        )
    result = product(bounded(weights.value, weights.error), patches, rules)
    # Padding times an infinite weight is NaN, unless a kernel skips the padding.
    is_odd = ~np.isfinite(filters.value) | filters.unbounded
    if not is_odd.any():
        return result
    padding = 1 - _patches(tables, groups, np.ones((1, channels, *extents)))
    return result.unspecified_where(
        np.broadcast_to(is_odd @ padding > 0, result.value.shape)
    )
