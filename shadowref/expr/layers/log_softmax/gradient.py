"""Each score keeps its own gradient, and pays its probability's share of the total."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp, ops
from shadowref.expr.layers.log_softmax.reference import LogSoftmaxExp
from shadowref.expr.maps.saved.reference import result_of


def vjp(node: LogSoftmaxExp, grad: Exp) -> Gradients:
    p, g = ops.exp(result_of(node, LogSoftmaxExp)), wide(grad)
    return [g - p * g.sum(-1, keepdims=True)]
