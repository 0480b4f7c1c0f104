"""Flipping again puts each element back."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.flip.reference import FlipExp, flip


def vjp(node: FlipExp, grad: Exp) -> Gradients:
    return [flip(grad, node.axis)]
