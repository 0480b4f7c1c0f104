"""Cases and error bound for ``flip``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.flip.reference import FlipExp, flip


@spec(flip, "src")
def draw_flip(d: Drawer) -> Arguments:
    src = d.operand("src", (0,) * d.rank_for("axis"))
    return {"src": src, "axis": d.axis("axis", src.ndim)}


@bound(FlipExp)
def bound_flip(node: FlipExp, known: Known) -> Bounded:
    return moved(known[node.src], lambda array: np.flip(array, node.axis))
