"""Cases and error bound for ``broadcast_scalar``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.broadcast_scalar.reference import (
    BroadcastScalarExp,
    broadcast_scalar,
)


@spec(broadcast_scalar, "src")
def draw_broadcast_scalar(d: Drawer) -> Arguments:
    src = d.given("src")
    if src is None:
        src = d.array(d.choice(((1,), (1,), (), (1, 1))), d.dtype())
    d.require(src.size == 1, "src must have one element")
    return {"src": src, "shape": tuple(d.pin("shape", d.shape(d.rank())))}


@bound(BroadcastScalarExp)
def bound_broadcast_scalar(node: BroadcastScalarExp, known: Known) -> Bounded:
    return moved(known[node.src], lambda a: np.broadcast_to(a.reshape(()), node.shape))
