"""Cases and error bound for ``softmax``."""

import math

import numpy as np

from shadowref.expr.softmax.reference import SoftmaxExp, softmax
from shadowref.testing._bounded import Bounded, bounded, rounded
from shadowref.testing._drawer import FLOATS, Drawer
from shadowref.testing._evaluate import Known, bound
from shadowref.testing._specs import Arguments, spec

#: A score this far below the highest has a weight of 0 in every dtype.
_NEGLIGIBLE = 800


@spec(softmax, "src")
def draw_softmax(d: Drawer) -> Arguments:
    src = d.given("src")
    if src is None:
        *rows, classes = d.shape(d.rank(1), (0,))
        # The reference reads a whole row for each element, so long rows come few.
        while rows and math.prod(rows) * classes**2 > d.options.max_work:
            if max(rows) <= max(d.options.min_extent, 1):
                break
            rows[rows.index(max(rows))] -= 1
        return {"src": d.array((*rows, classes), d.dtype(FLOATS))}
    return {"src": d.operand("src", (0,), FLOATS)}


@bound(SoftmaxExp)
def bound_softmax(node: SoftmaxExp, known: Known) -> Bounded:
    src, arithmetic = known[node.src], known.rules.arithmetic(node.dtype)
    scores = src.value.astype(np.float64)
    shifted = scores - scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(shifted)
    value = weights / weights.sum(-1, keepdims=True)

    # An absolute error in a score is a relative one in its weight. The shift rounds,
    # and so may a change of base, so low scores are the less accurate.
    ulps = known.rules.function_ulps(np.dtype(np.float32))
    drift = src.error + 2 * arithmetic.unit * (np.fmin(-shifted, _NEGLIGIBLE) + ulps)
    least, most = np.exp(shifted - drift), np.exp(shifted + drift)
    summing = np.exp((node.shape[-1] + 2) * arithmetic.unit)
    lowest = least / (most.sum(-1, keepdims=True) * summing)
    highest = most / (least.sum(-1, keepdims=True) / summing)

    error = np.maximum(highest - value, value - lowest) + ulps * arithmetic.underflow
    # A row is NaN because of an infinity or a NaN, which no error can change.
    error = np.where(np.isnan(value) | (scores == -np.inf), 0.0, error)
    result = rounded(bounded(value, error), node.dtype)
    return result.unspecified_where(src.unspecified.any(-1, keepdims=True))
