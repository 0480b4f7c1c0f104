"""Sums that are exact in every order.

Suppose that every term is a multiple of one power of two, the *quantum*, and that their
magnitudes add up to fewer quanta than the accumulator can count. Then so does every
partial sum, nothing is ever rounded, and the bound is 0 however long the sum is.
"""

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, Summands
from shadowref.casekit.bounds.rules import Arithmetic, finite_size
from shadowref.core import dtypes

#: Looking at so many elements first rules out most arrays at no cost.
_GLANCE = 16


def quanta(values: Array) -> Array:
    """Return the value of each float's lowest set bit. Zero is a multiple of all."""
    size = np.asarray(np.abs(values))
    bits = size.view(f"u{size.itemsize}")
    has_fraction = bits & (2 ** (dtypes.float_format(size.dtype).bits - 1) - 1) != 0
    without_lowest = np.asarray(bits & (bits - 1)).view(size.dtype)
    lowest = np.where(has_fraction, size - without_lowest, size).astype(np.float64)
    return np.where(lowest > 0, lowest, np.inf)


def summands_of(x: Bounded) -> Summands:
    """Return the terms of ``x``. Unless it is a sum, each element is its only one."""
    if x.summands is not None:
        return x.summands
    quantum = quanta(x.value)
    if x.is_exact:
        return Summands(x.value != 0, finite_size(x.value), quantum)
    inexact = x.error > 0
    return Summands(
        (x.value != 0) | inexact, finite_size(x.value), np.where(inexact, 0, quantum)
    )


def add_exactly(terms: Summands, arithmetic: Arithmetic) -> Array:
    """Mark the sums that no order of adding can round."""
    fit = terms.size < terms.quantum * arithmetic.greatest_count
    return np.asarray(fit & (terms.quantum >= arithmetic.smallest))


def is_whole(x: Bounded) -> bool:
    """Tell whether every kernel gets the same whole numbers for ``x``."""
    if x.summands is not None:
        return bool((x.summands.quantum >= 1).all())
    parts = x.value.flat[:_GLANCE], x.value
    return all((part % 1 == 0).all() for part in parts) and x.is_exact


def as_whole_terms(x: Bounded) -> Bounded:
    """Note that ``x`` came from whole numbers without dividing, so a sum may be exact.

    Its own error stays, since a kernel may regroup it with steps that do round.
    """
    size = finite_size(x.value, np.inf)
    fits = size < dtypes.greatest_count(x.dtype)
    return x.made_of(x.value != 0, finite_size(x.value), fits.astype(np.float64))
