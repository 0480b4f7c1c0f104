"""The error bound of ``attention``, as a whole.

The scores' errors give each weight a range. A weight is a share of their sum, so one
that outweighs all the others is nearly exact however rough its score is. The output's
error is those ranges times the values, plus the rounding of one more sum.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shadowref.casekit.bounds.bounded import (
    Array,
    Bounded,
    bounded,
    is_narrow,
    joined,
    moved,
)
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.exponentials import Weights, weights_of
from shadowref.casekit.bounds.reductions import SCALING_ROUNDINGS
from shadowref.casekit.bounds.rules import PRECISIONS, Arithmetic, Format, finite_size
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.nodes import situations_of
from shadowref.core import DType
from shadowref.expr.layers.attention.reference import AttentionExp, Scored

#: The scores that are bounded at a time. Each takes a few dozen temporaries.
_SLAB = 2**19
#: A weight above this is not 0 even in float16, so it passes on an infinite value.
_SURELY_POSITIVE = 2.0**-14
#: Each split's, and then their joint one, each with a change of base.
_LOG_SUM_ROUNDINGS = 6
#: Of a tanh, and of the division and the multiplication around it.
_CAPPING_ROUNDINGS = 12
#: A kernel that works in base 2 multiplies each score by this.
_LOG2_E = math.log2(math.e)


@bound(AttentionExp, scales=lambda node: True)
def bound_attention(node: AttentionExp, known: Known) -> Bounded:
    if not node.size:
        return bounded(np.zeros(node.shape, node.dtype))
    arithmetic, v = arithmetic_of(node, known), for_each_head(node, known[node.v])
    parts = [
        _mixed(slab.weights, slab.seen, v, arithmetic).unspecified_where(slab.doubt)
        for slab in slabs_of(node, known)
    ]
    return rounded(joined(parts, -2), node.dtype, known.rules)


class Slab(NamedTuple):
    """Some queries of every head, against all the keys."""

    key: tuple[Any, ...]
    weights: Weights
    #: The keys that count, and the queries of which nothing is known.
    seen: Array
    doubt: Array


def arithmetic_of(node: Scored, known: Known) -> Arithmetic:
    """Describe a kernel's sums. Tensor cores round them toward zero."""
    return replace(
        known.rules.arithmetic(node.dtype), toward_zero=not known.rules.strict
    )


def for_each_head(node: Scored, x: Bounded) -> Bounded:
    """Repeat keys or values for the heads that share them."""
    repeats = node._heads_per_key()
    return moved(x, lambda array: np.repeat(array, repeats, -3)) if repeats > 1 else x


def slabs_of(node: Scored, known: Known) -> Iterator[Slab]:
    """Bound the weights, a slab at a time."""
    arithmetic, k = arithmetic_of(node, known), for_each_head(node, known[node.k])
    *heads, queries, _ = node.q.shape
    keys, mask = node.k.shape[-2], known.optional(node.mask) or bounded(np.True_)

    def part_of(array: Array, key: tuple[Any, ...]) -> Array:
        return np.asarray(np.broadcast_to(array, (*heads, queries, keys))[key])

    lengths, step = (
        known.optional(node.lengths),
        max(_SLAB // max(math.prod(heads) * keys, 1), 1),
    )
    for first in range(0, queries, step):
        key = (..., slice(first, first + step), slice(None))
        q, part = known[node.q][key], moved(mask, partial(part_of, key=key))
        seen = keys_seen(node, None if lengths is None else lengths.value, key[1])
        seen = seen & (part.value if part.dtype.kind == "b" else True)
        scores, error, doubt = _scores(q, k, part, node, arithmetic)
        weights = weights_of(np.where(seen, scores, -np.inf), error, arithmetic)
        doubt = ((seen & doubt) | part.unbounded).any(-1, keepdims=True) | weights.doubt
        yield Slab(key, weights, np.broadcast_to(seen, scores.shape), doubt)


def keys_seen(
    node: Scored, lengths: Array | None, queries: slice = slice(None)
) -> Array:
    """Mark the keys that ``causal``, the window and the lengths let queries see."""
    key, own = np.arange(node.k.shape[-2]), np.arange(node.q.shape[-2])[queries, None]
    own, length = own + node.diagonal, np.asarray(key.size)
    if lengths is not None:
        length = lengths.astype(np.int64)[(..., *[None] * min(node.q.ndim, 3))]
        own = own + np.where(node._follows_lengths, length - key.size, 0)
    seen = (key <= own) & (key < length)
    return np.asarray(seen if node.window is None else seen & (own - key < node.window))


def factor_error(form: Format | None, arithmetic: Arithmetic) -> tuple[float, float]:
    """Return the relative and the absolute error of handing a factor to a product."""
    if form is None:
        return 0, arithmetic.underflow
    return 2.0 ** (1 - form.bits), max(form.spacing, arithmetic.underflow)


def _scores(
    q: Bounded, k: Bounded, mask: Bounded, node: Scored, arithmetic: Arithmetic
) -> tuple[Array, Array, Array]:
    """Return the scores, their errors, and where they may overflow."""
    form, scale = PRECISIONS.get(arithmetic.rules.precision or ""), node.scale
    relative, floor = factor_error(form, arithmetic)
    match = q.value.astype(np.float64) @ k.value.astype(np.float64).mT
    left, right = finite_size(q.value), finite_size(k.value).mT
    size, terms = left @ right, np.sign(left) @ np.sign(right)
    error = (
        arithmetic.relative_error(terms + SCALING_ROUNDINGS) + 2.5 * relative
    ) * size
    if not (q.is_exact and k.is_exact):
        slack_q, slack_k = finite_size(q.error), finite_size(k.error).mT
        error = error + left @ slack_k + slack_q @ (right + slack_k)
    # The scale may be applied to either factor first, which may then underflow.
    sums = left.sum(-1, keepdims=True) + right.sum(-2, keepdims=True)
    stretch = _LOG2_E * max(abs(scale), 1)
    error = error * abs(scale) + floor * stretch * (sums + left.shape[-1] + 1)
    doubt = np.isinf(match) | (size * stretch > arithmetic.largest)
    doubt |= sums * stretch > arithmetic.largest
    if form is not None:
        doubt |= form.may_overflow(left, left * stretch).any(-1, keepdims=True)
        doubt |= form.may_overflow(right, right * stretch).any(-2, keepdims=True)
    doubt |= q.unbounded.any(-1, keepdims=True) | k.unbounded.any(-1, keepdims=True).mT
    scores = match * scale
    if node.softcap is not None:
        scores, error = _capped(scores, error, node.softcap, arithmetic)
    if mask.dtype.kind != "b":
        scores = scores + mask.value.astype(np.float64)
        error = error + mask.error + 3 * arithmetic.unit * finite_size(mask.value)
    passing = arithmetic.rules.passing()  # before the scale, and after the mask
    error = error + passing.error(match * scale) + passing.error(scores) / 2
    doubt |= finite_size(match) * max(abs(scale), 1) > passing.largest
    return scores, error, doubt


def _capped(
    scores: Array, error: Array, cap: float, arithmetic: Arithmetic
) -> tuple[Array, Array]:
    """Others may make tanh out of exp, which errs by a share of the cap even near 0."""
    value = cap * np.tanh(scores / cap)
    slope = (
        np.cosh(np.minimum(np.maximum(finite_size(scores) - error, 0) / cap, 99)) ** -2
    )
    size = finite_size(value) if arithmetic.rules.strict else cap
    own = _CAPPING_ROUNDINGS * arithmetic.unit * size + cap * arithmetic.underflow
    return value, np.minimum(error * slope, 2 * cap) + own


def shares_of(weights: Weights) -> tuple[Array, Array, Array]:
    """Return each weight over the sum of all, the most that can be, and its error."""

    def share(own: Array, others: Array, side: int) -> Array:
        total = others.sum(-1, keepdims=True)
        rest = np.maximum(total * (1 + side * 2.0**-50) - others, 0)
        return np.asarray(np.nan_to_num(own / (own + rest)))

    value = np.nan_to_num(weights.value / weights.value.sum(-1, keepdims=True))
    low, high = (
        share(weights.least, weights.most, 1),
        share(weights.most, weights.least, -1),
    )
    return value, high, np.maximum(high - value, value - low)


def weight_format(dtype: DType, arithmetic: Arithmetic) -> Format | None:
    rules = arithmetic.rules
    own = dtype.name if is_narrow(dtype) and not rules.strict else ""
    names = own, rules.precision, getattr(rules.intermediates, "name", "")
    forms = [PRECISIONS[name] for name in names if name in PRECISIONS]
    if not forms:
        return None
    return Format(min(f.bits for f in forms), max(f.spacing for f in forms), math.inf)


def divisor_error(weights: Weights, arithmetic: Arithmetic) -> Array:
    """Return the relative error of what a row's weights are divided by."""
    if arithmetic.rules.strict:
        return weights.summing
    # A kernel may divide by exp of a rounded log-sum-exp, as when it merges splits.
    log_sum = finite_size(weights.highest) + math.log1p(weights.value.shape[-1])
    return weights.summing + _LOG_SUM_ROUNDINGS * arithmetic.unit * log_sum


def _mixed(
    weights: Weights, seen: Array, v: Bounded, arithmetic: Arithmetic
) -> Bounded:
    """Bound the weighted mean of the values. ``seen`` marks the keys that count."""
    share, most, drift = shares_of(weights)
    sizes = finite_size(v.value) + finite_size(v.error)
    size, present = most @ sizes, np.sign(sizes)
    # Adding a term errs by no more than that term, so tiny weights count for little.
    is_large = most > arithmetic.unit
    adding = np.minimum(
        arithmetic.relative_error(np.sign(most) @ present) * size,
        arithmetic.relative_error(is_large @ present) * size
        + 2 * (most * ~is_large) @ sizes,
    )
    relative, floor = factor_error(weight_format(v.dtype, arithmetic), arithmetic)
    form = PRECISIONS.get(arithmetic.rules.precision or "")
    value_relative, value_floor = factor_error(form, arithmetic)
    summing = divisor_error(weights, arithmetic)
    relative += 1.5 * value_relative + SCALING_ROUNDINGS * arithmetic.unit
    error = (
        (drift + np.minimum(most, floor)) @ sizes + most @ finite_size(v.error) + adding
    )
    error += (relative + np.expm1(summing)) * size
    error += value_floor + arithmetic.underflow * (seen.shape[-1] + 1)

    values = v.value.astype(np.float64)
    value = share @ np.where(np.isfinite(values), values, 0)
    for special in np.inf, -np.inf, np.nan:
        holds = np.isnan(values) if np.isnan(special) else values == special
        if holds.any():
            value += np.where(seen @ holds.astype(np.float64) > 0, special, 0)
    value = np.where(weights.highest < np.inf, value, np.nan)
    # Dividing last, a kernel adds up values whose weights may all be 1.
    doubt = ~(
        seen @ (sizes + v.unbounded * arithmetic.largest) * 2 <= arithmetic.largest
    )
    is_odd = ~np.isfinite(values) | (sizes > arithmetic.largest)
    if form is not None:
        is_odd |= form.may_overflow(sizes, sizes)
    doubt |= (seen & (share < _SURELY_POSITIVE)) @ is_odd.astype(np.float64) > 0
    doubt |= seen @ (is_odd & np.isfinite(values)).astype(np.float64) > 0
    doubt &= weights.highest < np.inf
    error = np.where(np.isfinite(value), error, 0)
    return bounded(value, error, either_zero=True).unspecified_where(doubt)


@situations_of.register
def _situations(node: Scored) -> Iterator[str]:
    queries, keys = node.q.shape[-2], node.k.shape[-2]
    notable = {
        "shared key heads": node._heads_per_key() > 1,
        "causal": node.diagonal < keys,
        "a window": node.window is not None,
        "a soft cap": node.softcap is not None,
        "lengths": node.lengths is not None,
        "more keys than queries": keys > queries,
        "fewer keys than queries": keys < queries,
        "a mask of bools": node.mask is not None and node.mask.dtype.kind == "b",
        "a mask of floats": node.mask is not None and node.mask.dtype.kind != "b",
    }
    return (name for name, present in notable.items() if present)
