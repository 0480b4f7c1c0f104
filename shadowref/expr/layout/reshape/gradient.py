"""The gradient is reshaped back."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.reshape.reference import ReshapeExp


def vjp(node: ReshapeExp, grad: Exp) -> Gradients:
    return [grad.reshape(node.src.shape)]
