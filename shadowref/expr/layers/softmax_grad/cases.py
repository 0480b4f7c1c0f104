"""Cases and error bound for ``softmax_grad``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded, selected
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import hot
from shadowref.casekit.bounds.steps import monotone
from shadowref.casekit.drawing.drawer import FLOATS, Drawer
from shadowref.casekit.drawing.indices import matrix_and_columns
from shadowref.casekit.drawing.shapes import rows_of
from shadowref.casekit.specs import Arguments, last_axis_named, spec
from shadowref.expr.layers.softmax_grad.reference import SoftmaxGradExp, softmax_grad


@spec(softmax_grad, "src", extents=("N",), axes=last_axis_named("src", "N"))
def draw_softmax_grad(d: Drawer) -> Arguments:
    if "N" in d.options.dims and d.given("src") is None:
        label = d.given("label")
        shape = rows_of(d, d.pin("ndim", 2), "N")
        shape = shape if label is None else (*label.shape, shape[-1])
        d.fixing(src=d.array(shape, d.dtype(FLOATS)))
    src, label = matrix_and_columns(d, "label", FLOATS)
    return {"src": src, "label": label}


@bound(SoftmaxGradExp)
def bound_softmax_grad(node: SoftmaxGradExp, known: Known) -> Bounded:
    src = known[node.src]
    lowered = monotone(np.subtract, src, bounded(node.dtype.type(1)))
    return selected(hot(known[node.label], node.shape[-1]), lowered, src)
