"""Each row gets the gradient of the row that it was added to."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.indexing.take.reference import take
from shadowref.expr.indexing.take_grad.reference import TakeGradExp


def vjp(node: TakeGradExp, grad: Exp) -> Gradients:
    return [None, take(node.index, grad)]
