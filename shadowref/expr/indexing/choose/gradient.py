"""The chosen element gets the gradient, and the rest of its row zeros."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.core.building import full
from shadowref.expr.indexing.choose.reference import MatChooseRowElementExp
from shadowref.expr.indexing.fill.reference import mat_fill_row_element


def vjp(node: MatChooseRowElementExp, grad: Exp) -> Gradients:
    zeros = full(node.src.shape, 0, grad.dtype)
    return [mat_fill_row_element(zeros, grad, node.index), None]
