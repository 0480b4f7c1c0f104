"""An element that was copied gets the sum over its copies."""

from shadowref.autodiff.adjoints import Gradients, in_shape, sum_to
from shadowref.core import Exp
from shadowref.expr.layout.broadcast_with_axis.reference import (
    BroadcastWithAxisExp,
    BroadcastWithMultiAxesExp,
)


def vjp(node: BroadcastWithAxisExp | BroadcastWithMultiAxesExp, grad: Exp) -> Gradients:
    return [in_shape(sum_to(grad, node._narrow), node.src.shape)]
