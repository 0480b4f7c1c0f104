"""Bounds for ``exp(score - highest)`` and its sum along a row.

An absolute error in a score is a relative one in its weight. Log-softmax, cross-entropy
and attention all start from these weights.
"""

from typing import NamedTuple

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.rules import Arithmetic, Rules, finite_size

#: A score this far below the highest has a weight of 0 in every dtype.
NEGLIGIBLE = 800
#: A score within this much of the highest can matter to a sum.
_RELEVANT = 40
#: If such a score is less certain than this, a right kernel's exp may overflow.
_MOST_DRIFT = 8
#: An online softmax rescales its sums at each new highest score: an exp and a product.
_RESCALING_ROUNDINGS = 6


class Weights(NamedTuple):
    """A row's weights, of which the greatest is 1. The last axis is kept throughout."""

    highest: Array
    value: Array
    least: Array
    most: Array
    #: The relative error of adding them up.
    summing: Array
    #: The rows of which nothing is known.
    doubt: Array


def weights_of(scores: Array, error: Array, arithmetic: Arithmetic) -> Weights:
    """Bound the weights of float64 ``scores``, which may be off by ``error``."""
    highest = scores.max(-1, keepdims=True, initial=-np.inf)
    shifted = scores - np.where(np.isfinite(highest), highest, 0)
    ulps = arithmetic.rules.function_ulps(np.dtype(np.float32))
    # The shift rounds, and so may a change of base, so low scores are the less
    # accurate.
    roundings = 2 * (np.fmin(-shifted, NEGLIGIBLE) + ulps)
    roundings += _RESCALING_ROUNDINGS * np.maximum(
        _rises(scores), _rises(scores[..., ::-1])
    )
    error = error + passing_drift(shifted, arithmetic.rules)
    drift = np.where(np.isfinite(scores), error + arithmetic.unit * roundings, 0)
    doubt = ((shifted + drift > -_RELEVANT) & (drift > _MOST_DRIFT)).any(
        -1, keepdims=True
    )
    most = np.exp(shifted + drift)
    # Adding a term errs by no more than that term, so tiny ones count for little.
    terms = np.minimum(most / arithmetic.unit, 1).sum(-1, keepdims=True)
    summing = arithmetic.relative_error(terms + 2)
    summing = summing + np.minimum(most, arithmetic.rules.passing().floor).sum(
        -1, keepdims=True
    )
    return Weights(
        highest, np.exp(shifted), np.exp(shifted - drift), most, summing, doubt
    )


def passing_drift(shifted: Array, rules: Rules) -> Array | float:
    """Return a weight's relative error, if it and its shifted score are passed on."""
    if rules.intermediates is None:
        return 0
    passing = rules.passing()
    return passing.relative * (np.fmin(-shifted, NEGLIGIBLE) / 2 + 1)


def _rises(scores: Array) -> Array:
    """Count how often each row's running maximum rises."""
    running = np.maximum.accumulate(scores, -1)
    return np.asarray((running[..., 1:] > running[..., :-1]).sum(-1, keepdims=True))


class LogSum(NamedTuple):
    """``log(sum(exp(row)))`` is ``highest + rest``. The last axis is kept."""

    highest: Array
    rest: Array
    error: Array
    doubt: Array


def log_sum(src: Bounded, rules: Rules) -> LogSum:
    """Bound the log-sum-exp of each row."""
    arithmetic = rules.arithmetic(src.dtype)
    found = weights_of(src.value.astype(np.float64), src.error, arithmetic)
    value, least, most = (x.sum(-1, keepdims=True) for x in found[1:4])
    rest, ulps = np.log(value), rules.function_ulps(np.dtype(np.float32))
    error = np.maximum(np.log(most / value), np.log(value / least)) + np.expm1(
        found.summing
    )
    error += 2 * ulps * arithmetic.unit * (finite_size(rest) + 1)
    doubt = found.doubt | src.unbounded.any(-1, keepdims=True)
    return LogSum(found.highest, rest, error, doubt)


def log_probabilities(scores: Bounded, row: LogSum, rules: Rules) -> Bounded:
    """Bound ``scores - row``, before the last rounding.

    A kernel may add the highest score to the rest first, and so round at its size.
    """
    arithmetic = rules.arithmetic(scores.dtype)
    value = (scores.value.astype(np.float64) - row.highest) - row.rest
    value = np.where(np.isfinite(row.highest), value, np.nan)
    rounding = 2 * arithmetic.unit * finite_size(value)
    error = (
        scores.error
        + row.error
        + rounding
        + 2 * arithmetic.unit * finite_size(row.highest)
    )
    doubt = row.doubt | (finite_size(value) + rounding > arithmetic.largest)
    wide = bounded(value, np.where(np.isfinite(value), error, 0), either_zero=True)
    return wide.unspecified_where(doubt)
