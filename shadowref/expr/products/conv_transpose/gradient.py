"""As for ``conv``, with the source and the gradient exchanged."""

from shadowref.autodiff.adjoints import Gradients, sum_to_axis
from shadowref.core import Exp
from shadowref.expr.products.conv.gradient import slid
from shadowref.expr.products.conv_transpose.reference import ConvTransposeExp
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp


def vjp(node: ConvTransposeExp, grad: Exp) -> Gradients:
    return [
        slid(grad, node.weight, node.windows, node.groups),
        ConvWeightGradExp(grad, node.src, node.windows, node.groups),
        sum_to_axis(grad, -1 - len(node.windows)),
    ]
