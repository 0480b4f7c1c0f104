"""Cases and error bound for ``softmax_grad``."""

import numpy as np

from shadowref.expr.softmax_grad.reference import SoftmaxGradExp, softmax_grad
from shadowref.testing._bounded import Bounded, bounded, selected
from shadowref.testing._drawer import FLOATS, Drawer
from shadowref.testing._evaluate import Known, bound
from shadowref.testing._indices import hot, matrix_and_columns
from shadowref.testing._specs import Arguments, spec
from shadowref.testing._steps import monotone


@spec(softmax_grad, "src")
def draw_softmax_grad(d: Drawer) -> Arguments:
    src, label = matrix_and_columns(d, "label", FLOATS)
    return {"src": src, "label": label}


@bound(SoftmaxGradExp)
def bound_softmax_grad(node: SoftmaxGradExp, known: Known) -> Bounded:
    src = known[node.src]
    lowered = monotone(np.subtract, src, bounded(node.dtype.type(1)))
    return selected(hot(known[node.label], node.shape[-1]), lowered, src)
