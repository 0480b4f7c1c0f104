"""Cases and error bound for ``mirror``."""

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.layout.mirror.reference import MirroringExp, mirror


@spec(mirror, "src")
def draw_mirror(d: Drawer) -> Arguments:
    return {"src": d.operand("src", least=(0,))}


@bound(MirroringExp)
def bound_mirror(node: MirroringExp, known: Known) -> Bounded:
    return moved(known[node.src], lambda array: array[..., ::-1])
