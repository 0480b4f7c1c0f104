"""An element that was copied gets the sum over its copies."""

from shadowref.autodiff.adjoints import Gradients, sum_to_axis
from shadowref.core import Exp
from shadowref.expr.layout.broadcast.reference import Broadcast1DExp


def vjp(node: Broadcast1DExp, grad: Exp) -> Gradients:
    return [sum_to_axis(grad, node.dimcast)]
