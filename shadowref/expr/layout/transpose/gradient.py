"""The gradient is transposed back, by the inverse permutation."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.layout.transpose.reference import TransposeExExp


def vjp(node: TransposeExExp, grad: Exp) -> Gradients:
    return [grad.transpose([node.axes.index(axis) for axis in range(node.ndim)])]
