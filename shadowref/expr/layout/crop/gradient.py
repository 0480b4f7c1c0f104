"""What was cut off gets zeros."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.crop.reference import CroppingExp
from shadowref.expr.layout.pad_axes.reference import pad_axes


def vjp(node: CroppingExp, grad: Exp) -> Gradients:
    before = (*[0] * (node.ndim - 2), node.pad_height, node.pad_width)
    axes = zip(before, node.shape, node.src.shape, strict=True)
    return [
        pad_axes(grad, [(first, whole - kept - first) for first, kept, whole in axes])
    ]
