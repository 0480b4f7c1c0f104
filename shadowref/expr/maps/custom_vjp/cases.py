"""Cases and error bound for ``custom_vjp``."""

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import FLOATS, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Exp, Operand
from shadowref.core.call import as_exp
from shadowref.expr.maps.custom_vjp.reference import CustomVjpExp, custom_vjp


def _unchanged(cotangent: Exp) -> Exp:
    return cotangent


def _straight_through(result: Operand) -> Exp:
    """A case holds no function, so this one stands for all rules."""
    operand = as_exp(result)
    return custom_vjp(operand, operand, _unchanged)


@spec(_straight_through, "result", name="custom_vjp")
def draw_custom_vjp(d: Drawer) -> Arguments:
    return {"result": d.operand("result", dtypes=FLOATS)}


@bound(CustomVjpExp)
def bound_custom_vjp(node: CustomVjpExp, known: Known) -> Bounded:
    return known[node._operands[0]]
