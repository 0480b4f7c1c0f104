"""It is a product, so each factor gets the gradient times the other."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp
from shadowref.expr.indexing.mask.reference import MaskExp, mask


def vjp(node: MaskExp, grad: Exp) -> Gradients:
    row = tuple(range(node.index.ndim, node.ndim))
    return [(wide(grad) * node.src).sum(row), mask(node.index, grad)]
