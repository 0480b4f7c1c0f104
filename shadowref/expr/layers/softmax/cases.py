"""Cases and error bound for ``softmax``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.exponentials import NEGLIGIBLE, passing_drift
from shadowref.casekit.bounds.steps import rounded
from shadowref.casekit.drawing import common, layers
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import gradient_slips
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.expr.layers.softmax.reference import SoftmaxExp, softmax
from shadowref.expr.maps.stop_gradient.cases import with_slope


@spec(softmax, "src", extents=("N",), axes=layers.classes_axis, common=common.ROWS)
def draw_softmax(d: Drawer) -> Arguments:
    return layers.scores_and_axis(d)


@bound(SoftmaxExp, core_axes=1, scales=lambda node: True)
def bound_softmax(node: SoftmaxExp, known: Known) -> Bounded:
    src, arithmetic = known[node.src], known.rules.arithmetic(node.dtype)
    scores = src.value.astype(np.float64)
    shifted = scores - scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(shifted)
    value = weights / weights.sum(-1, keepdims=True)

    # An absolute error in a score is a relative one in its weight. The shift rounds,
    # and so may a change of base, so low scores are the less accurate.
    ulps = known.rules.function_ulps(np.dtype(np.float32))
    drift = src.error + 2 * arithmetic.unit * (np.fmin(-shifted, NEGLIGIBLE) + ulps)
    drift = drift + passing_drift(shifted, known.rules)
    least, most = np.exp(shifted - drift), np.exp(shifted + drift)
    terms = np.count_nonzero(most, -1, keepdims=True)  # adding zeros is exact
    lost = np.minimum(most, known.rules.passing().floor).sum(-1, keepdims=True)
    summing = np.exp(arithmetic.relative_error(terms + 2) + lost)
    lowest = least / (most.sum(-1, keepdims=True) * summing)
    highest = most / (least.sum(-1, keepdims=True) / summing)

    error = np.maximum(highest - value, value - lowest) + ulps * arithmetic.underflow
    # A row is NaN because of an infinity or a NaN, which no error can change.
    error = np.where(np.isnan(value) | (scores == -np.inf), 0.0, error)
    result = rounded(bounded(value, error), node.dtype, known.rules)
    return result.unspecified_where(src.unbounded.any(-1, keepdims=True))


@gradient_slips.register
def _gradient_slips(node: SoftmaxExp) -> Iterator[Convention]:
    p, x = node, node.src
    yield (
        "its gradient lacks the divisor's term, p * sum(grad * p)",
        partial(with_slope, p, x, p),
    )
    yield (
        "its gradient is p * (1 - p) * grad, and lacks the other classes' terms",
        partial(with_slope, p, x, p * (1 - p)),
    )
