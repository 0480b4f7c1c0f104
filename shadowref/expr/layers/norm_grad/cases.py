"""The error bound of a norm's gradient, as a whole. ``testing.backward`` draws cases.

With ``d = x - mean`` and ``r = 1 / sqrt(variance + eps)``, the gradient is
``r * (g - mean(g)) - r**3 * d * mean(g * d)``. A row has one of each statistic, so each
gets a range, as in the forward bound.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds import norms
from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import SCALING_ROUNDINGS
from shadowref.casekit.bounds.rules import Arithmetic, finite_size
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.nodes import gradient_slips
from shadowref.casekit.specs import Convention
from shadowref.core import ops
from shadowref.expr.layers.batch_norm.formula import moments
from shadowref.expr.layers.norm_grad.formula import at_parameter
from shadowref.expr.layers.norm_grad.reference import NormGrad, RowNormGradExp

#: The products that finish an element, with an approximate rsqrt cubed among them.
_FINISHING_ROUNDINGS = 24


@bound(RowNormGradExp, scales=lambda node: node._output != "bias")
def bound_row_norm_grad(node: RowNormGradExp, known: Known) -> Bounded:
    if node._output == "src":
        return bound_norm_grad(node, known)
    operands = known[node.src], known[node.grad]
    return known.of_formula(partial(at_parameter, node), *operands)


@bound(NormGrad, scales=lambda node: True)
def bound_norm_grad(node: NormGrad, known: Known) -> Bounded:
    x, arithmetic = known[node.src], known.rules.arithmetic(node.dtype)
    g, factors = _weighted(known[node.grad], known.optional(node.weight), arithmetic)
    count = max(math.prod(node.shape[axis] for axis in node.axes), 1)

    def mean(array: Array) -> Array:
        return np.asarray(array.sum(node.axes, keepdims=True) / count)

    found = norms.statistics(x, node.axes, arithmetic, centred=node.centred)
    r, r_low, r_high = norms.scales(found, node.eps, arithmetic)
    d, grad = x.value - found.mean, g.value.astype(np.float64)
    m, c = mean(grad) if node.centred else np.zeros(()), mean(grad * d)
    value = r * (grad - m) - r**3 * d * c

    summing = arithmetic.relative_error(np.asarray(count + 2 * SCALING_ROUNDINGS))
    passing = known.rules.passing()
    # The normalised input may have been saved, and so rounded.
    x_error = x.error + passing.error(d) + passing.floor / r_low
    g_most, d_error = finite_size(grad) + g.error, x_error + found.shift
    # A kernel may sum g * x, and take the mean off afterwards.
    parts = finite_size(x.value) + finite_size(found.mean) + d_error
    m_error = (summing * mean(g_most) + mean(g.error)) * node.centred
    c_error = summing * mean(g_most * parts) + found.shift * (abs(m) + m_error)
    c_error = c_error + mean(g_most * x_error + g.error * finite_size(d))
    c_error = c_error + mean(passing.error(g_most * d)) + passing.floor / r_low
    c_most = abs(c) + c_error

    error = r_high * (g.error + m_error) + abs(grad - m) * np.fmax(
        r_high - r, r - r_low
    )
    error += abs(d * c) * np.fmax(r_high**3 - r**3, r**3 - r_low**3)
    error += r_high**3 * (d_error * c_most + abs(d) * c_error)
    terms = r_high * (g_most + abs(m)) + r_high**3 * parts * c_most
    error += _FINISHING_ROUNDINGS * arithmetic.unit * terms
    error += (
        passing.error(r * (g_most + abs(m)) + r**3 * abs(d * c)) + passing.floor * r
    )
    # Whatever order a kernel takes its factors in, they may underflow or overflow.
    stretch = np.fmax(r_high, 1) ** 3 * (1 + parts)
    error += (
        2
        * SCALING_ROUNDINGS
        * arithmetic.underflow
        * stretch
        * (factors + mean(factors))
    )
    peak = count * stretch * mean(factors * (1 + parts))
    doubt = (
        found.doubt | ~(peak <= arithmetic.largest) | (r_low**3 < arithmetic.smallest)
    )
    doubt |= mean(g_most * np.fmax(abs(d * r), 1) > passing.largest) > 0
    doubt |= mean(np.isinf(grad) | np.isinf(x.value)) > 0
    has_nan = mean(np.isnan(grad) | np.isnan(x.value)) > 0
    result = bounded(value, np.where(has_nan, 0, error), either_zero=True)
    return rounded(result.unspecified_where(doubt & ~has_nan), node.dtype, known.rules)


def _weighted(
    grad: Bounded, weight: Bounded | None, arithmetic: Arithmetic
) -> tuple[Bounded, Array]:
    """Bound ``grad * weight``, and the most that the two can stretch another factor."""
    weight = weight or bounded(np.float64(1))
    g, w = (finite_size(x.value) + x.error for x in (grad, weight))
    error = grad.error * w + g * weight.error + arithmetic.unit * g * w
    error = error + arithmetic.rules.passing().error(g * w)
    value = np.multiply(grad.value, weight.value, dtype=np.float64)
    is_infinite = np.isinf(grad.value) | np.isinf(weight.value)  # times 0, that is NaN
    return bounded(np.where(is_infinite, np.inf, value), error), np.fmax(
        g, 1
    ) * np.fmax(w, 1)


@gradient_slips.register
def _slips(node: NormGrad) -> Iterator[Convention]:
    if isinstance(node, RowNormGradExp) and node._output != "src":
        return
    distance, variance = moments(node.src, node.axes, centred=node.centred)
    scale = ops.rsqrt(variance + node.eps)
    g = node.grad if node.weight is None else node.grad * node.weight
    terms = {
        "the mean's term": g.mean(node.axes, keepdims=True),
        "the variance's term": distance
        * scale**2
        * (g * distance).mean(node.axes, keepdims=True),
    }
    if node.centred:
        for missing, kept in zip(terms, reversed(terms.values()), strict=True):
            yield f"its gradient lacks {missing}", partial(ops.mul, g - kept, scale)
    lacks = "both the mean's and " * node.centred + "the variance's term"
    yield f"its gradient lacks {lacks}", partial(ops.mul, g, scale)
