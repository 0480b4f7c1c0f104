"""The bound of a norm, as a whole.

Taken step by step, the mean and the variance would each seem to err at will in every
element. In truth a row has one mean, which is off by at most a *shift*, and one
variance, which that shift can move only so far.
"""

from typing import NamedTuple

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded, is_narrow
from shadowref.casekit.bounds.reductions import SCALING_ROUNDINGS
from shadowref.casekit.bounds.rules import Arithmetic, Rules, finite_size
from shadowref.casekit.bounds.steps import rounded
from shadowref.core import DType, dtypes

#: Adding eps, a root or an approximate rsqrt, a reciprocal, and the last products.
_FINISHING_ROUNDINGS = 12
#: In Welford's update, each of a term's two distances is from a mean that is shifted.
_WELFORD = 3
#: Data that spreads over so many roundings of its mean is *resolved*. No right kernel
#: then finds less than this share of its variance, since any other centre only adds to
#: that.
_RESOLVED, _LEAST_SHARE = 16, 0.25


class Statistics(NamedTuple):
    """What a kernel may find for each row, in float64."""

    mean: Array
    shift: Array
    variance: Array
    least_variance: Array
    most_variance: Array
    #: Where a sum may overflow, or an operand is unspecified.
    doubt: Array


def statistics(
    x: Bounded, axes: tuple[int, ...], arithmetic: Arithmetic, *, centred: bool = True
) -> Statistics:
    """Bound the mean and the variance over ``axes``. RMS norm is not ``centred``."""

    def mean_of(array: Array) -> Array:
        return np.asarray(array.sum(axes, keepdims=True) / count)

    values = x.value.astype(np.float64)
    count = max(int(np.prod([values.shape[axis] for axis in axes])), 1)
    rounding = arithmetic.relative_error(np.asarray(count + SCALING_ROUNDINGS))
    size = mean_of(finite_size(values) + x.error)
    mean = mean_of(values) if centred else np.zeros_like(size)
    shift = (rounding * size + (count + 1) * arithmetic.underflow) * centred
    variance = mean_of((values - mean) ** 2)
    deviation, carried = np.sqrt(variance), np.sqrt(mean_of(x.error**2))
    low, high = np.maximum(deviation - carried, 0), deviation + carried
    swing = _WELFORD * shift * high + shift**2 + (count + 1) * arithmetic.underflow
    is_resolved = low > _RESOLVED * arithmetic.unit * size
    floor = (
        np.where(is_resolved, _LEAST_SHARE * low**2, 0) - count * arithmetic.underflow
    )
    # Each distance, and its square, may be passed on before they are added up.
    passing = arithmetic.rules.passing()
    swing = swing + 2 * passing.relative * high**2 + passing.floor
    least = np.maximum(
        low**2 * (1 - rounding) - swing, np.maximum(floor - passing.floor, 0)
    )
    most = (high**2 + swing) * (1 + rounding)
    # Welford's first step, and a merge of parts, square the distance from 0.
    reach = np.maximum(size, mean_of((finite_size(values) + x.error) ** 2)) * count
    doubt = ~(reach * (1 + rounding) <= arithmetic.largest)
    doubt |= np.isfinite(most) & (most * count > arithmetic.largest)
    return Statistics(
        mean, shift + mean_of(x.error) * centred, variance, least, most, doubt
    )


def given_statistics(mean: Bounded, var: Bounded, arithmetic: Arithmetic) -> Statistics:
    """Take the statistics from operands."""
    centre, variance = mean.value.astype(np.float64), var.value.astype(np.float64)
    slack = var.error + arithmetic.underflow
    doubt = mean.unbounded | var.unbounded | np.isinf(centre) | np.isinf(variance)
    return Statistics(
        centre, mean.error, variance, variance - slack, variance + slack, doubt
    )


def scales(found: Statistics, eps: float, arithmetic: Arithmetic) -> list[Array]:
    """Return ``1 / sqrt(variance + eps)``, and the least and most that it can be."""
    slack = 2 * arithmetic.unit * eps + arithmetic.underflow
    least, most = found.least_variance + eps - slack, found.most_variance + eps + slack
    return [1 / np.sqrt(x) for x in (found.variance + eps, most, least)]


def normalised(
    x: Bounded,
    found: Statistics,
    eps: float,
    affine: tuple[Bounded | None, Bounded | None],
    rules: Rules,
) -> Bounded:
    """Bound ``(x - mean) / sqrt(variance + eps) * weight + bias``. All broadcast."""
    arithmetic = rules.arithmetic(x.dtype)
    weight, bias = (
        bounded(np.float64(absent)) if given is None else given
        for given, absent in zip(affine, (1, 0), strict=True)
    )
    values, factor = x.value.astype(np.float64), weight.value.astype(np.float64)
    distance = values - found.mean
    scale, least_scale, most_scale = scales(found, eps, arithmetic)
    value = distance * scale * factor + bias.value.astype(np.float64)

    size = finite_size(distance)
    error = (x.error + found.shift) * most_scale
    error = error + size * np.maximum(most_scale - scale, scale - least_scale)
    if not rules.strict and is_narrow(x.dtype) and affine[0] is not None:
        error = error + _stored_early(size * scale + error, x.dtype)
    passing = rules.passing()  # the distance, its normalised form, and that weighted
    error = error + passing.error(size) * most_scale + passing.error(size * scale)
    most_factor = finite_size(factor) + weight.error
    error = error * most_factor + size * scale * weight.error + bias.error
    # A kernel may fold all but x into one factor and one shift, which then cancel.
    parts = finite_size(values) + finite_size(found.mean) + x.error + found.shift
    peak = parts * most_scale * most_factor + finite_size(bias.value)
    error = (
        error + _FINISHING_ROUNDINGS * arithmetic.unit * size * most_scale * most_factor
    )
    error = error + SCALING_ROUNDINGS * arithmetic.unit * peak
    error = error + arithmetic.underflow * (4 + parts + most_factor + most_scale)

    # Whatever order a kernel takes them in, no factors may overflow together.
    peak = np.fmax(parts, 1) * np.fmax(most_scale, 1) * np.fmax(most_factor, 1)
    doubt = found.doubt | np.isinf(factor) | x.unbounded | weight.unbounded
    doubt = doubt | (peak + finite_size(bias.value) > arithmetic.largest)
    doubt = doubt | bias.unbounded | (np.isnan(most_scale) & ~np.isnan(scale))
    doubt = doubt | (np.isnan(scale) & ~np.isnan(least_scale))
    # NaN and infinities that come from the operands, no rounding can change.
    error = np.where(np.isfinite(value), error, 0)
    wide = bounded(value, error, either_zero=True).unspecified_where(doubt)
    return rounded(wide, x.dtype, rules)


def _stored_early(size: Array, dtype: DType) -> Array:
    """Many kernels round to 16 bits before they multiply by the weight, too."""
    form = dtypes.float_format(dtype)
    return np.asarray(size * form.epsilon / 2 + form.smallest_denormal)
