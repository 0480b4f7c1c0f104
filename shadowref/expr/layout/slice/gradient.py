"""What was cut off gets zeros."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.pad_axes.reference import pad_axes
from shadowref.expr.layout.slice.reference import SliceExExp


def vjp(node: SliceExExp, grad: Exp) -> Gradients:
    after = (n - end for n, end in zip(node.src.shape, node.end, strict=True))
    return [pad_axes(grad, list(zip(node.begin, after, strict=True)))]
