"""The source gets a transposed convolution, and each weight a sum over its uses."""

from collections.abc import Sequence

from shadowref.autodiff.adjoints import Gradients, sum_to_axis
from shadowref.core import Exp, Windows
from shadowref.expr.products.conv.reference import ConvExp, conv, settings
from shadowref.expr.products.conv_transpose.reference import stamped
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp


def vjp(node: ConvExp, grad: Exp) -> Gradients:
    return [
        stamped(grad, node.weight, node.windows, node.groups),
        ConvWeightGradExp(node.src, grad, node.windows, node.groups),
        sum_to_axis(grad, -1 - len(node.windows)),
    ]


def slid(src: Exp, weight: Exp, windows: Sequence[Windows], groups: int) -> Exp:
    """Return the convolution that has just these windows."""
    result = conv(src, weight, **settings(windows), groups=groups)
    return result[(..., *(slice(along.number) for along in windows))]
