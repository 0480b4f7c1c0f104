"""Each score gets its probability's share of the gradient."""

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp, ops
from shadowref.expr.layers.log_softmax.reference import LogSoftmaxExp
from shadowref.expr.layers.logsumexp.reference import LogSumExpExp
from shadowref.expr.maps.saved.reference import result_of


def vjp(node: LogSumExpExp, grad: Exp) -> Gradients:
    return [probabilities(node.src) * wide(grad)[..., None]]


def probabilities(scores: Exp) -> Exp:
    """Return the softmax by way of its logarithm, which is what kernels save."""
    return ops.exp(result_of(LogSoftmaxExp(scores), LogSoftmaxExp))
