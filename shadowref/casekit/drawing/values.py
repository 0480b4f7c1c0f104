"""The elements of drawn arrays. A kind and a seed give an array of any size.

Uniform noise misses most faults: a maximum that starts from 0 needs a window that is
*all* negative, and a wrong index shows only if neighbours differ. So each array is
filled with one kind of value. The simplest kinds come first, where shrinking goes.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.patterns import PATTERNS, patterned
from shadowref.core import DType, Number, Shape, dtypes
from shadowref.core.dtypes import is_float

Fill: TypeAlias = Callable[[Generator, int, DType], Array]


@cache
def landmarks(dtype: DType, values: str) -> tuple[Number, ...]:
    """List the single values that kernels get wrong, as far as ``values`` allows."""
    if dtype.kind == "b":
        return False, True
    if not is_float(dtype):
        lowest, highest = dtypes.limits(dtype)
        return 0, 1, -1 if lowest else 2, highest, lowest, highest - 1, lowest + 1
    tiny, largest = dtypes.normal_range(dtype)
    denormal = dtypes.float_format(dtype).smallest_denormal
    infinite = (np.inf, -np.inf, -np.inf)
    special = {"finite": (), "no-nan": infinite, "any": (np.nan, np.nan, *infinite)}
    marks = 0.0, 1.0, -1.0, -0.0, *special[values], largest, -largest, tiny, denormal
    return tuple(mark for mark in marks if dtypes.fits(mark, dtype))


def _period(dtype: DType) -> int:
    """Return a prime that a float counts to: float16 to 2,048, and bfloat16 to 256."""
    return 251 if dtypes.is_bfloat16(dtype) else 2039


def _counting(rng: Generator, size: int, dtype: DType) -> Array:
    period = _period(dtype) if is_float(dtype) else 2 if dtype.kind == "b" else 2**62
    return np.asarray(np.arange(1, size + 1) % period)


def _few(rng: Generator, size: int, dtype: DType) -> Array:
    least = -1 if dtypes.kind(dtype) in "if" else 0
    return rng.integers(least, least + 3, size)


def _distinct(rng: Generator, size: int, dtype: DType) -> Array:
    shuffled = rng.permutation(_counting(rng, size, dtype))
    middle = min(size, _period(dtype)) // 2 if dtypes.kind(dtype) in "if" else 0
    return np.asarray(shuffled - middle)


def _negative(rng: Generator, size: int, dtype: DType) -> Array:
    return -rng.integers(1, 100, size)


def _any_bits(rng: Generator, size: int, dtype: DType) -> Array:
    return rng.integers(0, 2**64, size, np.uint64)


def _normal(rng: Generator, size: int, dtype: DType) -> Array:
    return rng.normal(0, rng.choice([1, 1, 4, 40]), size)


def _positive(rng: Generator, size: int, dtype: DType) -> Array:
    return rng.uniform(0.5, 2, size)


def _zeros(rng: Generator, size: int, dtype: DType) -> Array:
    return rng.choice([0.0, -0.0, rng.choice([-0.0, -1.0, 1.0])], size)


def _lopsided(rng: Generator, size: int, dtype: DType) -> Array:
    """Ones, and a few numbers so large that adding 1 to them changes nothing."""
    large = rng.random(size) < rng.choice([0.02, 0.3])
    large[:1] = True
    return np.where(large, 2 / dtypes.float_format(dtype).epsilon, 1.0)


def _clustered(rng: Generator, size: int, dtype: DType) -> Array:
    """Close together and far from zero, where an unshifted ``exp`` is out of range."""
    return rng.normal(rng.choice([-1000, -100, 100, 1000]), 1, size)


def _tiny(rng: Generator, size: int, dtype: DType) -> Array:
    tiny, _ = dtypes.normal_range(dtype)
    return np.asarray(rng.standard_normal(size) * tiny ** rng.choice([0.25, 0.4, 1]))


def _huge(rng: Generator, size: int, dtype: DType) -> Array:
    _, largest = dtypes.normal_range(dtype)
    return np.asarray(rng.uniform(-1, 1, size) * largest ** rng.choice([0.4, 0.9, 1]))


def _scattered(rng: Generator, size: int, dtype: DType) -> Array:
    _, largest = dtypes.normal_range(dtype)
    reach = rng.choice([0.1, 0.3, 1])
    return rng.uniform(-1, 1, size) * largest ** rng.uniform(-reach, reach, size)


_WHOLE: dict[str, Fill] = {
    "counting": _counting,
    "few": _few,
    "negative": _negative,
    "distinct": _distinct,
}
_FLOAT: dict[str, Fill] = {
    "positive": _positive,
    "normal": _normal,
    "zeros": _zeros,
    "lopsided": _lopsided,
    "clustered": _clustered,
    "tiny": _tiny,
    "huge": _huge,
    "scattered": _scattered,
}
_FILLS = {**_WHOLE, **_FLOAT, "any bits": _any_bits}


def kinds(dtype: DType) -> tuple[str, ...]:
    """Name the kinds that suit ``dtype``. Those named twice come up more."""
    if dtype.kind == "b":
        return "counting", "few", "distinct", "constant", "landmarks"
    own = ["any bits", "any bits", "extreme"]
    if is_float(dtype):
        own = [*_FLOAT, "normal", "holed", "holed", "runs"]
    return *_WHOLE, "distinct", "constant", *own, "sprinkled", "landmarks", "runs"


def elements(
    kind: str, rng: Generator, shape: Shape, dtype: DType, values: str
) -> Array:
    """Return the elements of an array of ``shape``, in one row."""
    if kind in PATTERNS:
        return patterned(kind, rng, shape, dtype, values).flatten()
    size = math.prod(shape)
    if kind in _FILLS:
        return _FILLS[kind](rng, size, dtype).astype(dtype)
    marks = np.array(landmarks(dtype, values), dtype)
    if kind == "constant":
        return np.full(size, rng.choice(marks))
    # Only a few kinds at a time, or a NaN would hide the rest in every window.
    special = rng.choice(rng.choice(marks, 3), size)
    if kind == "landmarks":
        return special
    ordinary = _distinct(rng, size, dtype).astype(dtype)
    if kind == "runs":
        return np.where(_runs(rng, size), _filler(rng, marks), ordinary)
    if kind == "holed" and values == "any":
        special[:] = np.nan
    return np.where(rng.random(size) < rng.choice([0.05, 0.25]), special, ordinary)


def _runs(rng: Generator, size: int) -> Array:
    """Mark stretches of neighbours, as a mask or a sequence's padding does."""
    switches = rng.random(size) < rng.choice([0.01, 0.04, 0.2])
    return np.asarray((switches.cumsum() + rng.integers(2)) % 2 == 1)


def _filler(rng: Generator, marks: Array) -> Array:
    """Choose what fills the runs. Masks mostly use the lowest value, or zero."""
    lowest = np.nanmin(marks)
    return np.asarray(rng.choice([lowest, lowest, marks[0], rng.choice(marks)]))
