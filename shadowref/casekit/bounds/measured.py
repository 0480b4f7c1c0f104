"""The bound that ``bound="measured"`` gives: a multiple of a reference's own error.

It has two parts. Each element may be off by a multiple of the largest error that was
measured. And all together may be off by only a small common *factor*: rounding errors
average out over many elements, and a mistake that scales them does not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded, distance
from shadowref.casekit.bounds.rules import finite_size
from shadowref.core import Tensor, dtypes

_MULTIPLE = 4
#: A kernel may add up long sums in order, where the reference adds in pairs. That errs
#: by up to so many roundings of the accumulator.
_SUMMING_ROUNDINGS = 256
#: It may round a constant that the reference does not, which scales every element.
_FACTOR_ROUNDINGS = 1.5
_STANDARD_ERRORS = 3
#: Where rounding alone gives a larger factor, the result is mostly noise and has none.
_MEANINGFUL_FACTOR = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class MeasuredBound(Bounded):
    """A bound that also limits the factor that all elements have in common."""

    truth: Array
    most_factor: float
    #: Gives the bound from many more runs, which a failure must break too.
    refined: Callable[[], "MeasuredBound"] | None = None

    def factor(self, actual: Array) -> float:
        """Return the ``f`` for which ``actual`` is nearest to ``(1 + f) * truth``."""
        return float(_shares(self.truth, actual, self.unspecified).sum())

    def loosened(self, atol: float) -> "MeasuredBound":
        """Allow each element a further ``atol``."""
        size = np.where(self.unspecified, 0, finite_size(self.truth))
        most = self.most_factor + _factor_of(atol, size)
        return replace(self, error=self.error + atol, most_factor=most)

    def wrong(self, actual: Array) -> Array:
        """Mark the elements that are too far off, or else those that share a factor."""
        wrong = Bounded.wrong(self, actual)
        if wrong.any() or not abs(factor := self.factor(actual)) > self.most_factor:
            return wrong
        return np.asarray(_shares(self.truth, actual, self.unspecified) * factor > 0)


class Measured(Tensor):
    """Stands as the expression of a case whose result a reference has computed."""

    bound: Bounded

    @staticmethod
    def of(bound: Bounded) -> "Measured":
        """Wrap the expected elements."""
        node = Measured(bound.value)
        node._set(bound=bound)
        return node


def measured_bound(
    truth: Array, samples: Sequence[Array], unit: float, refined: Any = None
) -> Bounded:
    """Bound ``truth`` by how far some runs at the kernel's precision are from it.

    ``unit`` is the relative error of one rounding in those runs.
    """
    dtype = samples[0].dtype
    with np.errstate(all="ignore"):
        value = truth.astype(dtype)
        if not dtypes.is_float(dtype):
            doubt = np.any([sample != value for sample in samples], 0)
            return MeasuredBound(
                **_fields(bounded(value).unspecified_where(doubt)),
                truth=np.zeros(value.shape),
                most_factor=np.inf,
                refined=refined,
            )
        errors = np.array([distance(x.astype(np.float64), truth) for x in samples])
        doubt = np.isinf(errors).any(0) | (np.isinf(value) & np.isfinite(truth))
        inner = dtypes.accumulator(dtype)
        # After an overflow, as in a running product, later elements may be anything.
        doubt |= finite_size(truth).max(initial=0) > dtypes.float_format(inner).largest
        size = np.where(doubt, 0, finite_size(truth))
        summing = _SUMMING_ROUNDINGS * dtypes.float_format(inner).epsilon / 2
        error = _MULTIPLE * (errors.max(where=~doubt, initial=0) + unit * size)
        error += summing * size.max(initial=0) + _underflow(dtype)
        plain = bounded(value, np.where(np.isfinite(truth), error, 0), either_zero=True)
        most = _FACTOR_ROUNDINGS * unit + summing + _own_factor(truth, samples, doubt)
        most += _factor_of(_underflow(dtype), size)
    most = most if most < _MEANINGFUL_FACTOR else np.inf
    fields = _fields(plain.unspecified_where(doubt))
    return MeasuredBound(**fields, truth=truth, most_factor=most, refined=refined)


def _factor_of(error: float, size: Array) -> float:
    """Return the largest common factor that ``error`` in each element can make."""
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(error * size.sum() / np.sum(size**2)))


def _fields(x: Bounded) -> dict[str, Any]:
    return {"value": x.value, "error": x.error, "either_zero": x.either_zero}


def _underflow(dtype: Any) -> float:
    """Hardware may flush float32's denormals to zero."""
    flushed = dtypes.normal_range(dtypes.accumulator(dtype))[0]
    return max(flushed, dtypes.float_format(dtype).smallest_denormal)


def _shares(truth: Array, actual: Array, doubt: Array) -> Array:
    """Return each element's part of the common factor, by least squares."""
    with np.errstate(all="ignore"):
        counts = ~doubt & np.isfinite(truth)
        right = np.where(counts, truth, 0)
        error = np.where(counts, actual.astype(np.float64) - truth, 0)
        return np.asarray(right * error / np.sum(right**2))


def _own_factor(truth: Array, samples: Sequence[Array], doubt: Array) -> float:
    """Return how large a common factor the reference's own rounding can give."""
    columns = truth.shape[-1] if truth.ndim and truth.size else 1
    shares = np.array([_shares(truth, x, doubt).reshape(-1, columns) for x in samples])
    factors = shares.sum((1, 2))
    # Errors in one row, or in one column, may go together.
    spreads = [np.sqrt((shares.sum(axis) ** 2).sum(1).mean()) for axis in (1, 2)]
    spread = max(*spreads, factors.std())
    return float(_MULTIPLE * (abs(factors.mean()) + _STANDARD_ERRORS * spread))
