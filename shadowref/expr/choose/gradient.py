"""The chosen element gets the gradient, and the rest of its row zeros."""

from shadowref.autodiff.adjoints import Gradients, full
from shadowref.core import Exp
from shadowref.expr.choose.reference import MatChooseRowElementExp
from shadowref.expr.fill.reference import mat_fill_row_element


def vjp(node: MatChooseRowElementExp, grad: Exp) -> Gradients:
    zeros = full(node.src.shape, 0, grad.dtype)
    return [mat_fill_row_element(zeros, grad, node.index), None]
