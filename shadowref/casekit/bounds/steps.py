"""Bounds for element-wise steps, and for rounding."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from shadowref.casekit.bounds.bounded import (
    Array,
    Bounded,
    bounded,
    is_narrow,
    spanning,
)
from shadowref.casekit.bounds.rules import STRICT, Rules, finite_size
from shadowref.core import DType, Number, dtypes
from shadowref.core.dtypes import is_float


def monotone(
    function: Callable[..., Array], *operands: Bounded, turns_at_zero: bool = False
) -> Bounded:
    """Bound a correctly rounded step that only rises or only falls in each operand.

    Its extremes are then at the ends of the operands' ranges, so try them all, and
    also zero if the first operand ``turns_at_zero``. Exact operands give an exact
    result. An integer that could come out either way, such as a close comparison, is
    unspecified.
    """
    value = np.asarray(function(*(operand.value for operand in operands)))
    varies = anywhere(*(operand.varies for operand in operands))
    if all(operand.is_exact for operand in operands):
        return bounded(value, 0.0, varies)
    ends = [[x.value] if x.is_exact else [x.low, x.high] for x in operands]
    if turns_at_zero and not operands[0].is_exact:
        ends[0].append(np.clip(0, *ends[0]))
    corners = [np.asarray(function(*corner)) for corner in product(*ends)]
    unknown = anywhere(*(operand.unspecified for operand in operands))
    return _around(value, corners, varies).unspecified_where(unknown)


def _around(value: Array, others: Sequence[Array], either_zero: ArrayLike) -> Bounded:
    """Admit all that lies between ``others``, before and after they are rounded."""
    if not is_float(value.dtype):
        return bounded(value, spanning(value, *others))
    low, high = (reduce(pick, others, value) for pick in (np.minimum, np.maximum))
    low = np.minimum(low, low.astype(value.dtype), dtype=np.float64)
    high = np.maximum(high, high.astype(value.dtype), dtype=np.float64)
    # NaN has swallowed the ends, so they do not tell whether it is certain.
    is_nan = np.isnan(value)
    doubt = is_nan.any() and is_nan & anywhere(*(~np.isnan(x) for x in others))
    result = bounded(value, spanning(value, low, high), either_zero)
    return result.within(low, high).unspecified_where(doubt)


def either_of(expected: Bounded, others: Sequence[Bounded]) -> Bounded:
    """Admit all that any of some bounds does, and all that lies between them."""
    every = [expected, *others]
    ends = [end for x in every for end in (x.low, x.high)]
    result = _around(expected.value, ends, True)
    return result.unspecified_where(anywhere(*(x.unspecified for x in every)))


def widened(
    x: Bounded, slack: Callable[[Array], Array], *, keeps_sign: bool = False
) -> Bounded:
    """Add ``slack(magnitude)`` to the error. With ``keeps_sign``, not across zero."""
    error = x.error + slack(finite_size(x.value) + x.error)
    result = bounded(x.value, error, x.either_zero)
    if x.interval is None:
        return result
    low, high = (x.interval.low, x.interval.high)
    lower, higher = low - slack(finite_size(low)), high + slack(finite_size(high))
    if keeps_sign:
        lower = np.where(low >= 0, np.maximum(lower, 0), lower)
    return result.within(lower, higher)


def anywhere(*masks: Array) -> Array:
    """Mark the elements that any of ``masks`` marks."""
    return np.asarray(reduce(np.logical_or, masks))


def near_zero(x: Bounded) -> Array:
    """Mark the elements whose sign, or whose being zero, is not certain."""
    return np.asarray(x.varies & (x.low <= 0) & (x.high >= 0))


def may_be_equal(a: Bounded, b: Bounded) -> Array:
    """Mark where ``a == b`` could come out either way."""
    inexact = (a.error > 0) | (b.error > 0)
    return np.asarray(inexact & (a.low <= b.high) & (b.low <= a.high))


def rounded(wide: Bounded, dtype: DType, rules: Rules = STRICT) -> Bounded:
    """Round a float result to ``dtype``, once.

    Rounding keeps order, so whatever lay between two ends still does. A lenient check
    also lets a kernel skip the rounding and go on with the wider number.
    """
    narrowed = partial(_toward_zero if rules.truncates else np.asarray, dtype=dtype)
    value, ends = narrowed(wide.value), [wide.low, wide.high]
    if rules.strict or rules.truncates:
        ends = [narrowed(end) for end in ends]
    result = _around(value, ends, wide.varies).unspecified_where(wide.unspecified)
    if wide.summands is None:
        return result
    number, size, quantum = wide.summands
    return result.made_of(number, size, np.where(value == wide.value, quantum, 0))


def scaled_by(
    scale: Number, dtype: DType, rules: Rules, result: Callable[[Number], Bounded]
) -> Bounded:
    """Bound ``result(scale)``, where a kernel need not round the scale to 16 bits."""
    narrowed = dtype.type(scale).item()
    one = result(narrowed)
    if rules.strict or narrowed == scale or not is_narrow(dtype):
        return one
    other = result(scale)
    either = _around(one.value, [one.low, one.high, other.low, other.high], one.varies)
    either = either.unspecified_where(one.unspecified | other.unspecified)
    return replace(either, summands=one.summands)


def _toward_zero(values: Array, dtype: DType) -> Array:
    nearest = values.astype(dtype)
    inward = np.nextafter(nearest, dtype.type(0))
    return np.where(np.abs(nearest) > np.abs(values), inward, nearest)


def stored(x: Bounded) -> Bounded:
    """Keep only the 16-bit numbers in the range of ``x``, for it lies in memory.

    Often just one is left, and the element is exact again.
    """
    if x.is_exact or not is_narrow(x.dtype):
        return x
    low, high, up = x.low.astype(x.dtype), x.high.astype(x.dtype), x.dtype.type(np.inf)
    low = np.where(low < x.low, np.nextafter(low, up), low)
    high = np.where(high > x.high, np.nextafter(high, -up), high)
    return _around(x.value, [low, high], x.varies).unspecified_where(x.unspecified)


def cast(src: Bounded, dtype: DType, rules: Rules = STRICT) -> Bounded:
    """Convert to ``dtype`` as :func:`shadowref.tcast` defines it."""
    if src.dtype == dtype:
        return src
    if dtypes.is_code(src.dtype):
        return cast(_decoded(src), dtype, rules)
    if dtypes.is_code(dtype):
        encode = partial(dtypes.cast_array, dtype=dtype)
        found = between_codes(*map(encode, (src.value, src.low, src.high)))
        # A NaN's sign is not kept on the way, and may become a zero's.
        is_open = src.varies | (src.value != src.value)
        found = replace(found, either_zero=is_open & (found.value == 0))
        return found.unspecified_where(src.unspecified)
    if is_float(src.dtype) and is_float(dtype):
        return rounded(src, dtype, rules)
    result = monotone(partial(_converted, dtype=dtype), src)
    if dtype.kind == "b":  # true on both sides of zero, so the ends do not tell
        return result.unspecified_where(near_zero(src) & (src.error > 0))
    if dtype.kind in "iu" and dtype.itemsize >= 4:  # an index is as free as it was
        choices = tuple(choice.astype(dtype) for choice in src.choices)
        return replace(result, choices=choices, invalid=src.invalid)
    return result


def between_codes(value: Array, low: Array, high: Array) -> Bounded:
    """Admit the codes from ``low`` to ``high``, which rounding decides among."""
    found = bounded(value, spanning(value, low, high))
    if is_float(value.dtype) or found.is_exact:
        return found
    steps = high.astype(np.int64) - low.astype(np.int64)
    are_neighbours = ((steps >= 0) & (steps <= 1)).all()
    return replace(found, choices=(low, high)) if are_neighbours else found


def _decoded(codes: Bounded) -> Bounded:
    value = codes.value.astype(dtypes.accumulator(codes.dtype))
    return bounded(value, codes.error, codes.either_zero)


def _converted(values: Array, dtype: DType) -> Array:
    if not is_float(values.dtype) or dtype.kind not in "iu":
        return values.astype(dtype)
    lowest, highest = dtypes.limits(dtype)
    wide = values.astype(np.float64)
    below, above = wide <= float(lowest), wide >= float(highest)
    result = np.where(below | above | np.isnan(wide), 0, wide).astype(dtype)
    result[below], result[above] = lowest, highest
    return result
