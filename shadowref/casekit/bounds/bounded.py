"""``Bounded``: the expected elements, and how far from each a right result may be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shadowref.core import DType, dtypes
from shadowref.core.dtypes import is_float

Array: TypeAlias = NDArray[Any]

# An error is itself a rounded difference, so it may be a hair too small.
_OUTWARDS = 1 + 2.0**-51


class Interval(NamedTuple):
    """The least and greatest right results, in float64. NaN means "not known"."""

    low: Array
    high: Array


class Summands(NamedTuple):
    """The terms that were added into each element. A later addition may join them."""

    #: How many are not zero, and the sum of their magnitudes.
    number: Array
    size: Array
    #: A power of two that divides them all, or 0 if some term is not exact.
    quantum: Array


class Scaled(NamedTuple):
    """Elements that are ``(code - zero) * scale``, which a product may multiply out."""

    #: ``|code| + |zero|``, and that times ``|scale|``.
    unscaled: Array
    size: Array
    #: A power of two that divides both scaled parts, or 0 if either is not exact.
    quantum: Array


@dataclass(frozen=True, eq=False)
class Bounded:
    """Arrays of one shape. Make one with :func:`bounded`."""

    #: The expected result.
    value: Array
    #: The greatest distance allowed, in float64. An integer's is 0 or infinity.
    error: Array
    #: Where a zero may have either sign. Elsewhere an exact -0.0 must stay -0.0.
    either_zero: Array
    #: Tightens ``error`` on one side. Without it a square could be negative, and so
    #: the root of a variance could be NaN. A step may always drop it.
    interval: Interval | None = None
    summands: Summands | None = None
    #: For an index that rounding may decide: each element must be as in one of these.
    choices: tuple[Array, ...] = ()
    #: For indices that are chosen together: marks those that cannot go with the others.
    invalid: Callable[[Array], Array] | None = None
    scaled: Scaled | None = None

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    def __getitem__(self, key: Any) -> "Bounded":
        return moved(self, lambda array: array[key])

    @cached_property
    def is_exact(self) -> bool:
        return not self.error.any()

    @cached_property
    def unbounded(self) -> Array:
        """Where ``error`` says nothing."""
        return np.asarray(self.error == np.inf)

    @cached_property
    def unspecified(self) -> Array:
        """Where any result passes, even NaN."""
        if self.interval is None or not is_narrow(self.dtype):
            return self.unbounded
        # A 16-bit sum that overflows is infinite, or finite if it was kept wider.
        low, high = self.interval
        known = (low <= high) & (np.isfinite(low) | np.isfinite(high))
        return np.asarray(self.unbounded & ~known)

    @cached_property
    def varies(self) -> Array:
        """Where two right results may differ, if only in the sign of a zero."""
        return np.asarray(self.either_zero | (self.error > 0))

    @cached_property
    def low(self) -> Array:
        """The least value that passes. An inexact float's is in float64."""
        return self._end(0, np.fmax)

    @cached_property
    def high(self) -> Array:
        """The greatest value that passes."""
        return self._end(1, np.fmin)

    def _end(self, side: int, tighter: np.ufunc) -> Array:
        if self.is_exact:
            return self.value
        end = self.value
        if is_float(self.dtype):
            shifted = (
                self.value.astype(np.float64) + (2 * side - 1) * _OUTWARDS * self.error
            )
            end = np.where(self.error > 0, shifted, self.value)
        if self.interval is not None:
            end = tighter(end, self.interval[side])
        limit = self.dtype.type(dtypes.limits(self.dtype)[side])
        return np.where(self.unspecified, limit, end)

    def unspecified_where(self, doubt: ArrayLike) -> "Bounded":
        """Return a copy in which anything passes at the elements in ``doubt``."""
        if not np.any(doubt):
            return self
        result = bounded(
            self.value, np.where(doubt, np.inf, self.error), self.either_zero
        )
        if self.interval is not None:
            result = result.within(*(np.where(doubt, np.nan, x) for x in self.interval))
        if self.summands is not None:
            number, size, quantum = self.summands
            result = result.made_of(number, size, np.where(doubt, 0, quantum))
        return result

    def within(self, low: ArrayLike, high: ArrayLike) -> "Bounded":
        """Return a copy with this interval."""
        return replace(self, interval=Interval(*self._full(low, high)))

    def made_of(self, *summands: ArrayLike) -> "Bounded":
        """Return a copy with these summands."""
        return replace(self, summands=Summands(*self._full(*summands)))

    def _full(self, *arrays: ArrayLike) -> list[Array]:
        return [np.broadcast_to(array, self.value.shape) for array in arrays]

    def wrong(self, actual: Array) -> Array:
        """Mark the elements of ``actual``, of this shape and dtype, that fail."""
        with np.errstate(all="ignore"):
            wrong = distance(actual, self.value) > self.error
            if self.interval is not None:
                outside = (actual < self.interval.low) | (actual > self.interval.high)
                outside |= np.isnan(actual) & self.unbounded
                wrong |= outside & ~self.unspecified
        if self.invalid is not None:
            wrong = self.invalid(actual)
        elif self.choices:
            wrong = np.all([actual != choice for choice in self.choices], 0)
        if is_float(self.dtype):
            flipped = np.signbit(actual) != np.signbit(self.value)
            wrong |= flipped & (self.value == 0) & ~self.varies
        return np.asarray(wrong)


def bounded(
    value: ArrayLike, error: ArrayLike = 0.0, either_zero: ArrayLike = False
) -> Bounded:
    """Give ``value`` a bound. By default it is exact, which takes no memory."""
    value = np.asarray(value)
    # An error is NaN after inf - inf or 0 * inf, and then nothing is known.
    error = np.fmin(error, np.inf, dtype=np.float64)
    if is_float(value.dtype) and np.any(either_zero):
        either_zero = np.logical_and(either_zero, value == 0)
    else:
        either_zero = False
    shape = value.shape
    return Bounded(
        value, np.broadcast_to(error, shape), np.broadcast_to(either_zero, shape)
    )


def is_narrow(dtype: DType) -> bool:
    """Tell whether it is a 16-bit float, which kernels widen in order to compute."""
    return dtypes.accumulator(dtype) != dtype and not dtypes.is_code(dtype)


def distance(a: Array, b: Array) -> Array:
    """Return ``|a - b|``, where NaNs are all equal and other integers are far off."""
    if not is_float(a.dtype):
        return np.where(a == b, 0.0, np.inf)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    gap = np.abs(np.subtract(a, b, dtype=np.float64))
    return np.where(same, 0.0, np.fmin(gap, np.inf))


def spanning(value: Array, *others: Array) -> Array:
    """Return the least error around ``value`` that admits all of ``others``."""
    error = np.zeros(())
    for other in others:
        error = np.maximum(error, distance(np.asarray(other), np.asarray(value)))
    return error


def moved(src: Bounded, move: Callable[[Array], Array]) -> Bounded:
    """Rearrange elements. Each takes its bound along, so a move adds no error."""
    result = bounded(
        move(src.value),
        0.0 if src.is_exact else move(src.error),
        move(src.either_zero) if src.either_zero.any() else False,
    )
    if src.interval is not None:
        result = result.within(*map(move, src.interval))
    if src.scaled is not None:
        result = replace(result, scaled=Scaled(*map(move, src.scaled)))
    if src.choices:
        result = replace(result, choices=tuple(map(move, src.choices)))
    if src.invalid is not None and result.value.size == src.value.size:
        result = replace(
            result, invalid=_moved_test(src.invalid, src.value.shape, move)
        )
    return result.made_of(*map(move, src.summands)) if src.summands else result


def _moved_test(
    invalid: Callable[[Array], Array],
    shape: tuple[int, ...],
    move: Callable[[Array], Array],
) -> Callable[[Array], Array] | None:
    """Return a test that first undoes a move, if that has kept every element."""
    places = move(np.arange(math.prod(shape)).reshape(shape))
    back = np.argsort(places, None)
    if not np.array_equal(places.ravel()[back], np.arange(back.size)):
        return None
    return lambda actual: move(invalid(actual.ravel()[back].reshape(shape)))


def selected(condition: Array, chosen: Bounded, other: Bounded) -> Bounded:
    """Take each element, with its bound, from one of two operands."""
    result = bounded(
        np.where(condition, chosen.value, other.value),
        np.where(condition, chosen.error, other.error),
        np.where(condition, chosen.either_zero, other.either_zero),
    )
    if chosen.interval is None and other.interval is None:
        return result
    ends = zip(*(x.interval or (np.nan, np.nan) for x in (chosen, other)), strict=True)
    return result.within(*(np.where(condition, *pair) for pair in ends))


def joined(parts: Sequence[Bounded], axis: int) -> Bounded:
    """Concatenate, keeping what all the parts know."""

    def join(*arrays: Array) -> Array:
        return np.concatenate(arrays, axis)

    exact = all(part.is_exact for part in parts)
    result = bounded(
        join(*(part.value for part in parts)),
        0.0 if exact else join(*(part.error for part in parts)),
        join(*(part.either_zero for part in parts)),
    )
    intervals = [part.interval for part in parts if part.interval]
    if len(intervals) == len(parts):
        result = result.within(*map(join, *intervals))
    summands = [part.summands for part in parts if part.summands]
    if len(summands) == len(parts):
        result = result.made_of(*map(join, *summands))
    return result
