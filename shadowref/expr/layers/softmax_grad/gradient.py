"""It only subtracts a constant."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layers.softmax_grad.reference import SoftmaxGradExp


def vjp(node: SoftmaxGradExp, grad: Exp) -> Gradients:
    return [grad, None]
