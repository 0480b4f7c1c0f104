"""The one element gets the sum over its copies."""

from shadowref.autodiff.adjoints import Gradients, in_shape
from shadowref.core import Exp
from shadowref.expr.layout.broadcast_scalar.reference import BroadcastScalarExp


def vjp(node: BroadcastScalarExp, grad: Exp) -> Gradients:
    return [in_shape(grad.sum(), node.src.shape)]
