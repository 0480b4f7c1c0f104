"""A row gets the sum over the places that took it."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.indexing.take.reference import TakeExp
from shadowref.expr.indexing.take_grad.reference import take_grad


def vjp(node: TakeExp, grad: Exp) -> Gradients:
    return [None, take_grad(node.index, grad, len(node.src))]
