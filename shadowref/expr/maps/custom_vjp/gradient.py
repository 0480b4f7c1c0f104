"""The user's rule."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import checked_shares
from shadowref.core import Exp
from shadowref.expr.maps.custom_vjp.reference import CustomVjpExp


def vjp(node: CustomVjpExp, grad: Exp) -> Gradients:
    shares = checked_shares("custom_vjp's rule", node.rule(grad), node._operands[1:])
    return [None, *shares]
