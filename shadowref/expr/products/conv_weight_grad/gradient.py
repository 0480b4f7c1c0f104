"""The gradient has the shape of filters, and serves as those."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.products.conv.gradient import slid
from shadowref.expr.products.conv_transpose.reference import stamped
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp


def vjp(node: ConvWeightGradExp, grad: Exp) -> Gradients:
    return [
        stamped(node.grad, grad, node.windows, node.groups),
        slid(node.src, grad, node.windows, node.groups),
    ]
