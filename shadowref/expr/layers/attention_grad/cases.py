"""The error bound of attention's gradients. ``testing.backward`` draws the cases.

The forward bound gives each weight a range. That carries over to the gradient at each
score, and a result is one more sum of products, of those or of the weights themselves.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import SCALING_ROUNDINGS
from shadowref.casekit.bounds.rules import PRECISIONS, Arithmetic, finite_size
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.nodes import gradient_slips
from shadowref.casekit.specs import Convention
from shadowref.core import DType
from shadowref.expr.layers.attention import cases_bound as forward
from shadowref.expr.layers.attention.reference import (
    AttentionExp,
    AttentionSavedExp,
    Scored,
)
from shadowref.expr.layers.attention_grad import dense
from shadowref.expr.layers.attention_grad.reference import (
    AttentionGradExp,
    AttentionMeanExp,
)
from shadowref.expr.maps.stop_gradient.cases import with_slope


class Factors(NamedTuple):
    """One number for each query and key, with its error, and where nothing is known."""

    value: Array
    error: Array
    doubt: Array


@bound(AttentionMeanExp)
@bound(AttentionSavedExp)
def bound_statistics(node: Scored, known: Known) -> Bounded:
    """Kernels keep other statistics, so these are judged only by what they lead to."""
    return bounded(np.zeros(node.shape, node.dtype), np.inf)


@bound(AttentionGradExp, scales=lambda node: True)
def bound_attention_grad(node: AttentionGradExp, known: Known) -> Bounded:
    arithmetic = forward.arithmetic_of(node, known)
    k, v = (forward.for_each_head(node, known[e]) for e in (node.k, node.v))
    shape = node.shape if node._output == "q" else (*k.value.shape[:-1], node.shape[-1])
    sums = np.zeros((len(_SUMS), *shape))
    for slab in forward.slabs_of(node, known):
        grad = known[node.grad][slab.key]
        factors = _weights(slab, node.dtype, arithmetic)
        if node._output != "v":
            factors = _at_scores(factors, slab.seen, grad, v, arithmetic)
        if node._output == "q":
            sums[slab.key] = _products(factors, slab.seen, k, arithmetic)
        else:
            rows = grad if node._output == "v" else known[node.q][slab.key]
            by_key = Factors(*(np.broadcast_to(x, slab.seen.shape).mT for x in factors))
            sums += _products(by_key, slab.seen.mT, rows, arithmetic)
            if (
                not known.rules.strict
            ):  # times a weight of 0, it reaches masked keys too
                is_odd = factors.doubt | _tamed(rows, arithmetic)[-1]
                sums[-1] += is_odd.any(-2, keepdims=True)
    if (
        node._output != "q" and node.ndim > 2
    ):  # over the heads that share a head of keys
        heads = (*node.shape[:-2], node._heads_per_key(), *node.shape[-2:])
        sums = sums.reshape(len(sums), *heads).sum(-3)
    value, carried, size, terms, doubt = sums
    scale = 1 if node._output == "v" else node.scale
    error = carried + arithmetic.relative_error(terms + SCALING_ROUNDINGS) * size
    error = error * abs(scale) + arithmetic.underflow * (terms + 1) * max(abs(scale), 1)
    is_unknown = (doubt > 0) | ~(size * max(abs(scale), 1) * 2 <= arithmetic.largest)
    result = bounded(value * scale, error, either_zero=True).unspecified_where(
        is_unknown
    )
    return rounded(result, node.dtype, known.rules)


def _weights(slab: forward.Slab, dtype: DType, arithmetic: Arithmetic) -> Factors:
    share, most, drift = forward.shares_of(slab.weights)
    relative, floor = forward.factor_error(
        forward.weight_format(dtype, arithmetic), arithmetic
    )
    summing = np.expm1(forward.divisor_error(slab.weights, arithmetic))
    error = drift + most * (relative + summing + SCALING_ROUNDINGS * arithmetic.unit)
    doubt = slab.doubt | ~(slab.weights.highest < np.inf)
    return Factors(share, error + np.minimum(most, floor), doubt)


def _at_scores(
    p: Factors, seen: Array, grad: Bounded, v: Bounded, arithmetic: Arithmetic
) -> Factors:
    """Bound ``p * (slope - mean)``."""
    (g, g_most, g_odd), (values, v_most, v_odd) = (
        _tamed(x, arithmetic) for x in (grad, v)
    )
    slope, reach = g @ values.mT, g_most @ v_most.mT
    size = np.where(seen, reach, 0)
    summing = arithmetic.relative_error(np.asarray(g.shape[-1] + SCALING_ROUNDINGS))
    slope_error = np.where(seen, size - abs(g) @ abs(values).mT, 0) + summing * size
    slope_error += arithmetic.underflow * (g.shape[-1] + 1)
    slope_error += arithmetic.rules.passing().error(np.where(seen, slope, 0))
    most = p.value + p.error
    # The mean may also be grad . out, from an output that was rounded and saved.
    terms = np.minimum(most / arithmetic.unit, 1).sum(-1, keepdims=True)
    relative, floor = forward.factor_error(
        forward.weight_format(grad.dtype, arithmetic), arithmetic
    )
    adding = relative + arithmetic.relative_error(terms + SCALING_ROUNDINGS)
    mean_error = (p.error * size + most * (slope_error + adding * size)).sum(
        -1, keepdims=True
    )
    mean_error += floor * (1 + g_most.sum(-1, keepdims=True))
    gap = np.where(seen, slope - (p.value * slope).sum(-1, keepdims=True), 0)
    gap_error = slope_error + mean_error
    error = p.error * abs(gap) + most * (gap_error + relative * (abs(gap) + gap_error))
    # Rounded weights can add up to over 1, so the saved output itself may overflow.
    v_odd = v_odd | (v_most * 2 > _largest(grad, arithmetic))
    is_odd = seen & v_odd.any(-1, keepdims=True).mT
    is_odd |= ~(reach * 4 <= _largest(grad, arithmetic))
    doubt = p.doubt | is_odd.any(-1, keepdims=True) | g_odd.any(-1, keepdims=True)
    return Factors(p.value * gap, error + floor, doubt)


def _largest(x: Bounded, arithmetic: Arithmetic) -> float:
    """Return the largest factor that a product takes."""
    rules = arithmetic.rules
    # float16's range is no excuse for a kernel that is given wider operands.
    coarse = None if rules.precision == "float16" else rules.precision
    names = [] if rules.strict else [x.dtype.name, coarse]
    return min(
        [arithmetic.largest, *(PRECISIONS[n].largest for n in names if n in PRECISIONS)]
    )


def _tamed(x: Bounded, arithmetic: Arithmetic) -> tuple[Array, Array, Array]:
    """Return the finite elements, the most that a factor can be, and the other ones."""
    is_odd = ~(finite_size(x.value, np.inf) + x.error <= _largest(x, arithmetic))
    value = np.where(is_odd, 0, x.value.astype(np.float64))
    form = PRECISIONS.get(arithmetic.rules.precision or "")
    relative, floor = forward.factor_error(form, arithmetic)
    return (
        value,
        np.where(is_odd, 0, (abs(value) + x.error) * (1 + relative) + floor),
        is_odd,
    )


#: What :func:`_products` adds up for each element of a result.
_SUMS = "value", "carried error", "magnitude", "terms", "unknown terms"


def _products(
    factors: Factors, seen: Array, rows: Bounded, arithmetic: Arithmetic
) -> Array:
    """Multiply ``rows`` by the factors that are ``seen``."""
    value, most, is_odd = _tamed(rows, arithmetic)
    is_known = seen & ~factors.doubt
    left, error = (np.where(is_known, x, 0) for x in factors[:2])
    left_most = abs(left) + error
    unknown = (seen & factors.doubt).sum(-1, keepdims=True) + seen @ is_odd.astype(
        float
    )
    carried = error @ most + abs(left) @ (most - abs(value))
    terms = np.sign(left_most) @ np.sign(most)
    return np.stack([left @ value, carried, left_most @ most, terms, unknown])


@gradient_slips.register
def _slips(node: AttentionExp) -> Iterator[Convention]:
    k, v = (dense.for_each_head(e, node._heads_per_key()) for e in (node.k, node.v))
    scores = node.q @ k.mT * node.scale
    p, _ = dense.weights_and_seen(node, scores, node.mask)
    cause = "its gradient at the scores lacks the divisor's term, p * sum(grad * out)"
    yield cause, lambda: with_slope(p, scores, p).astype(node.dtype) @ v
