"""Cases and error bound for ``broadcast`` and ``repmat``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.broadcast.reference import Broadcast1DExp, broadcast, repmat


@spec(broadcast, "src")
def draw_broadcast(d: Drawer) -> Arguments:
    src, shape = d.given("src"), d.pinned("shape")
    if shape is not None:
        axes = [a for a, n in enumerate(shape) if src is None or src.shape == (n,)]
        dimcast = d.pin("dimcast", d.choice(axes))
    else:
        ndim = d.rank(d.rank_for("dimcast"))  # the output's: src always has one axis
        dimcast = d.axis("dimcast", ndim)
        if src is None:
            shape = d.shape(ndim, busy=(-1, dimcast))
        else:
            shape = list(d.extents(ndim - 1, src.size))
            shape.insert(dimcast % ndim, src.size)
    src = d.fitted("src", (shape[dimcast],))
    return {"src": src, "shape": tuple(shape), "dimcast": dimcast}


@spec(repmat, "src")
def draw_repmat(d: Drawer) -> Arguments:
    src = d.operand("src", (0,), max_rank=1)
    return {"src": src, "nrow": d.pin("nrow", d.extents(1, src.size)[0])}


@bound(Broadcast1DExp)
def bound_broadcast(node: Broadcast1DExp, known: Known) -> Bounded:
    along = [n if axis == node.dimcast else 1 for axis, n in enumerate(node.shape)]
    return moved(
        known[node.src], lambda array: np.broadcast_to(array.reshape(along), node.shape)
    )
