"""Bounds for sums and extremes.

However ``n`` terms are added, in any order or tree, the sum is within
``(n - 1) * unit * sum(|term|)`` of the true one. So the function that adds up the
values can also add up their sizes, their errors and their count, and each element
gets a bound from its own terms.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, Summands, bounded, spanning
from shadowref.casekit.bounds.exactness import add_exactly, summands_of
from shadowref.casekit.bounds.rules import Arithmetic, Rules
from shadowref.casekit.bounds.steps import rounded
from shadowref.core import DType, Reducer, Scalar, dtypes
from shadowref.core.dtypes import is_float
from shadowref.core.reducers import MAXIMUM, SUM, is_built_in

#: Adds the right terms into each output element, keeping the dtype that it is given.
AddUp: TypeAlias = Callable[[Array], Array]
#: The same for any of ``np.add``, ``np.maximum`` and ``np.minimum``.
Fold: TypeAlias = Callable[[np.ufunc, Array], Array]

#: Dividing by ``rows * columns`` may take two reciprocals and two products.
SCALING_ROUNDINGS = 4


def identity(ufunc: np.ufunc, dtype: DType) -> Scalar:
    """Return what a :data:`Fold` gives for no elements."""
    lowest, highest = dtypes.limits(dtype)
    return dtype.type({"add": 0, "maximum": lowest, "minimum": highest}[ufunc.__name__])


def reduced(src: Bounded, reducer: Reducer, fold: Fold, rules: Rules) -> Bounded:
    """Bound a reduction by one of the three built-in reducers."""
    if not is_built_in(reducer):
        raise TypeError(f"no error bound is known for {reducer!r}")
    if reducer is SUM:
        return summed(
            src, partial(fold, np.add), rules, least=partial(fold, np.minimum)
        )
    return extreme(src, np.maximum if reducer is MAXIMUM else np.minimum, fold)


def extreme(src: Bounded, ufunc: np.ufunc, fold: Fold) -> Bounded:
    """Bound a maximum or minimum. It selects, so it adds no error."""
    any_of = partial(fold, np.maximum)
    value = fold(ufunc, src.value)
    either_zero: Any = False
    if is_float(src.dtype) and (value == 0).any():
        zero, negative = src.value == 0, np.signbit(src.value)
        tie = any_of(zero & negative) & any_of(zero & ~negative)
        either_zero = tie | any_of(src.varies)
    if src.is_exact:
        return bounded(value, 0.0, either_zero)
    error = spanning(value, fold(ufunc, src.low), fold(ufunc, src.high))
    return bounded(value, error, either_zero).unspecified_where(any_of(src.unspecified))


def summed(
    terms: Bounded,
    add_up: AddUp,
    rules: Rules,
    scale: Any = 1,
    *,
    least: AddUp | None = None,
) -> Bounded:
    """Bound ``scale * add_up(terms)``, rounded or wrapped to the terms' dtype.

    ``least`` takes the minimum where ``add_up`` adds. With it, a sum can be exact
    although others in the same array are not.
    """
    dtype = terms.dtype
    if is_float(dtype):
        wide = wide_sum(terms, add_up, rules.arithmetic(dtype), scale, least)
        return rounded(wide, dtype, rules)
    total = bounded(add_up(terms.value) * dtype.type(scale))
    return total.unspecified_where(not terms.is_exact and add_up(terms.error) > 0)


def wide_sum(
    terms: Bounded,
    add_up: AddUp,
    arithmetic: Arithmetic,
    scale: Any = 1,
    least: AddUp | None = None,
) -> Bounded:
    """Bound a sum of floats as it stands before the last rounding."""
    rules = arithmetic.rules
    number, size, quantum = summands_of(terms)
    if not rules.strict and (rules.scaled or np.any(scale != 1)):
        # Adding a zero never rounds, but a step of Welford's running mean does.
        number = np.maximum(number, 1)
    summands = Summands(
        add_up(number.astype(np.float64)),
        add_up(size),
        least(quantum) if least else quantum.min(initial=np.inf),
    )
    carried = np.zeros(()) if terms.is_exact else add_up(terms.error)
    total = bounded(add_up(terms.value.astype(np.float64)), carried)
    result = sum_with_error(
        total, summands, arithmetic, scale, rounded_terms=arithmetic.is_narrow
    )
    if rules.strict:  # our own kernels finish a sum before they add to it
        return replace(result, summands=None)
    if terms.interval is None or not np.all(scale > 0):
        return result
    # Terms that cannot be negative, such as squares, have a sum that cannot be.
    floor = add_up(np.where(terms.low >= 0, terms.low, np.nan).astype(np.float64))
    roundings = summands.number + SCALING_ROUNDINGS + 1
    floor = floor * scale * (1 - roundings * arithmetic.unit)
    floor = np.maximum(floor - roundings * arithmetic.underflow * (1 + scale), 0)
    return result.within(floor, np.inf)


def sum_with_error(
    total: Bounded,
    terms: Summands,
    arithmetic: Arithmetic,
    scale: Any,
    *,
    rounded_terms: bool,
) -> Bounded:
    """Add the error of summing ``terms``.

    ``total`` holds the sum in float64, and the error that the terms came with.
    """
    size, number, value = terms.size + total.error, terms.number, total.value
    roundings = number if rounded_terms else np.maximum(number - 1, 0)
    error = total.error + arithmetic.relative_error(roundings) * size
    if rounded_terms:
        error = error + number * arithmetic.underflow
    # No partial sum exceeds size. If size overflows, some order of adding may.
    peak, factor, quantum = size + error, np.abs(scale), np.zeros(())
    if np.any(scale != 1):  # it may multiply the sum, or each term
        error = (error + SCALING_ROUNDINGS * arithmetic.unit * size) * factor
        error = error + (number + 1) * arithmetic.underflow
        peak, value = np.maximum(peak, size * factor + error), value * scale
    elif arithmetic.rules.scaled and not arithmetic.rules.strict:  # so may a later step
        error = error + SCALING_ROUNDINGS * arithmetic.unit * size
    else:
        exact = add_exactly(terms, arithmetic)
        error, quantum = np.where(exact, 0, error), np.where(exact, terms.quantum, 0)
    result = bounded(value, error, either_zero=True)
    result = result.made_of(number, terms.size * factor, quantum)
    return result.unspecified_where(~(peak <= arithmetic.largest))


def extended(total: Bounded, a: Bounded, b: Bounded, rules: Rules) -> Bounded:
    """Allow for ``total = a + b`` being one long sum, if ``a`` or ``b`` is a sum.

    A kernel may start its accumulator from the bias. Every addition then rounds at
    the size of the bias, even if the sum alone would have been exact.
    """
    one, other = summands_of(a), summands_of(b)
    terms = Summands(
        np.add(one.number, other.number, dtype=np.float64),
        one.size + other.size,
        np.minimum(one.quantum, other.quantum),
    )
    arithmetic = replace(rules.arithmetic(total.dtype), toward_zero=not rules.strict)
    # An inexact sum's bound already pays for adding up its own terms.
    unpaid = sum(
        part.size if x.summands is None else np.where(part.quantum > 0, part.size, 0)
        for x, part in ((a, one), (b, other))
    )
    if a.summands is not None and b.summands is not None:
        unpaid = terms.size
    error = arithmetic.relative_error(np.maximum(terms.number - 2, 0)) * unpaid
    error = np.where(add_exactly(terms, arithmetic), 0, error)
    fits = terms.size < terms.quantum * dtypes.greatest_count(total.dtype)
    result = bounded(total.value, total.error + error, total.either_zero)
    result = result.made_of(terms.number, terms.size, np.where(fits, terms.quantum, 0))
    return result.unspecified_where(terms.size > arithmetic.largest)
