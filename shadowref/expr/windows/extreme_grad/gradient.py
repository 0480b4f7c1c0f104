"""A window gets the gradient at its winners. A small change leaves those the same."""

from shadowref.autodiff.adjoints import Gradients, sum_to, wide
from shadowref.core import Exp, ops
from shadowref.expr.indexing.take.reference import take
from shadowref.expr.windows.extreme_grad.formula import ties, winners
from shadowref.expr.windows.extreme_grad.reference import ExtremeGradExp


def vjp(node: ExtremeGradExp, grad: Exp) -> Gradients:
    if node.shared:
        tied, count = ties(node)
        return [None, sum_to(ops.where(tied, wide(grad), 0), node.grad.shape) / count]
    if not node.grad.size:
        return [None, None]
    places, has_data = winners(node)
    found = ops.where(has_data, take(places, grad.ravel()), 0)
    return [None, found.reshape(node.grad.shape)]
