"""The element that was replaced gets 0, and the new one its gradient."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.core.building import full
from shadowref.expr.indexing.choose.reference import mat_choose_row_element
from shadowref.expr.indexing.fill.reference import (
    MatFillRowElementExp,
    mat_fill_row_element,
)


def vjp(node: MatFillRowElementExp, grad: Exp) -> Gradients:
    zeros, index = full(node.val.shape, 0, grad.dtype), node.index
    return [
        mat_fill_row_element(grad, zeros, index),
        mat_choose_row_element(grad, index),
        None,
    ]
