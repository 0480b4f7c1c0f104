"""Elements that keep a bound sharp on a long axis.

On dense random data the bound of a sum grows faster than the sum. Small integers add
exactly, so one lost term shows at any length. Zeros add no error, so among few other
numbers a loss of precision shows. Masks and offsets are where softmax and norms fail,
and a maximum misses an element only if that is the peak.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from shadowref.casekit.bounds.bounded import Array
from shadowref.core import DType, Shape, dtypes

#: Takes the number of rows and their length, the dtype and the ``values`` option.
Pattern: TypeAlias = Callable[[Generator, tuple[int, int], DType, str], Array]

#: A pattern runs along the last axis, unless another one is longer than this.
SHORT_AXIS = 16
#: What models add to a masked score, if not minus infinity.
_LOW_SCORE = -1e4
#: A peak stands above any normal number. Narrower tiles are tried on shorter rows.
_PEAK, _WIDEST_TILES = 12, 5


def _small_integers(rng: Generator, shape: Shape, dtype: DType, values: str) -> Array:
    """None is zero, so that every term counts."""
    choices = [(-1, 1), (-2, -1, 1, 2), (-2, -1, 1, 2), (1, 2, 3)][rng.integers(4)]
    return rng.choice(choices, shape)


def _few_places(rng: Generator, shape: Shape) -> Array:
    """Mark a few places in each row. Loops go wrong at the ends, so favour those."""
    rows, length = shape
    marked = rng.random(shape) < min(rng.choice([1, 4, 12]) / length, 0.5)
    marked[:, 0] |= rng.random(rows) < 0.5
    marked[:, -1] |= rng.random(rows) < 0.75
    return marked


def _sparse(rng: Generator, shape: Shape, dtype: DType, values: str) -> Array:
    return np.where(_few_places(rng, shape), rng.standard_normal(shape), 0)


def _masked(rng: Generator, shape: Shape, dtype: DType, values: str) -> Array:
    """Each row keeps its end, its start, a short stretch or a few scattered places."""
    rows, length = shape
    place, cut = np.arange(length), rng.integers(length, size=(rows, 1))
    cut = np.where(rng.random((rows, 1)) < 0.25, length - 1, cut)
    stretch = (place >= cut) & (place < cut + 3)
    ways = [place >= cut, place >= cut, place <= cut, stretch]
    ways.append(_few_places(rng, shape) | (place == cut))
    kept = np.choose(rng.integers(len(ways), size=(rows, 1)), ways)
    lowest = -dtypes.normal_range(dtype)[1]
    fillers = [lowest, _LOW_SCORE] + [-np.inf] * (0 if values == "finite" else 6)
    scores = rng.standard_normal(shape) * rng.choice([0, 1, 1, 4])
    return np.asarray(np.where(kept, scores, rng.choice(fillers)))


def _offset(rng: Generator, shape: Shape, dtype: DType, values: str) -> Array:
    """Rows that sit on a large number, and differ from it by little."""
    level = min(rng.choice([10, 100, 1000, 40000]), dtypes.greatest_count(dtype) // 2)
    moved = _few_places(rng, shape) | (rng.random() < 0.5)
    return np.asarray(rng.choice([-level, level]) + moved * rng.integers(4, size=shape))


def _peaks(rng: Generator, shape: Shape, dtype: DType, values: str) -> Array:
    """Each row has its greatest and its least element at the edge of some tile."""
    rows, length = shape
    tiles = [2**n for n in range(length.bit_length())][-_WIDEST_TILES:]
    edges = [edge for n in tiles for edge in (n, n, n - 1, length // n * n)]
    edges = [edge for edge in edges + [length - 1] * len(tiles) if edge < length]
    result = rng.standard_normal(shape)
    for height in -_PEAK, _PEAK:
        result[np.arange(rows), rng.choice(edges, rows)] = height
    return result


def _extreme(rng: Generator, shape: Shape, dtype: DType, values: str) -> Array:
    """Integers near one end of their range, whose total soon outgrows a float."""
    lowest, highest = (int(limit) for limit in dtypes.limits(dtype))
    start = lowest if lowest and rng.random() < 0.3 else highest - 7
    return rng.integers(start, start + 7, shape, dtype, endpoint=True)


PATTERNS: dict[str, Pattern] = {
    "small integers": _small_integers,
    "sparse": _sparse,
    "masked": _masked,
    "offset": _offset,
    "peaks": _peaks,
    "extreme": _extreme,
}


def patterned(
    name: str, rng: Generator, shape: Shape, dtype: DType, values: str
) -> Array:
    """Return an array of ``shape``, each of whose longest rows has the pattern."""
    extents = list(shape or (1,))
    if 0 in extents:
        return np.empty(shape, dtype)
    axis = int(np.argmax(extents)) if max(extents) > SHORT_AXIS else -1
    length = extents.pop(axis)
    rows = PATTERNS[name](rng, (int(np.prod(extents)), length), dtype, values)
    rows = rows.astype(dtype).reshape(*extents, length)
    return np.moveaxis(rows, -1, axis).reshape(shape)
