"""Cases and error bound for ``swapaxis``."""

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.swapaxis.reference import SwapAxisExp, swapaxis


@spec(swapaxis, "src")
def draw_swapaxis(d: Drawer) -> Arguments:
    src = d.operand("src", least=(0,) * d.rank_for("a1", "a2"))
    return {"src": src, "a1": d.axis("a1", src.ndim), "a2": d.axis("a2", src.ndim)}


@bound(SwapAxisExp)
def bound_swapaxis(node: SwapAxisExp, known: Known) -> Bounded:
    return moved(known[node.src], lambda array: array.swapaxes(node.a1, node.a2))
