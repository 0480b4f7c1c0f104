"""Raising one score raises its probability, and lowers all in proportion."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp
from shadowref.expr.layers.softmax.reference import SoftmaxExp
from shadowref.expr.maps.saved.reference import result_of


def vjp(node: SoftmaxExp, grad: Exp) -> Gradients:
    p, g = result_of(node, SoftmaxExp), wide(grad)
    return [p * (g - (g * p).sum(-1, keepdims=True))]
