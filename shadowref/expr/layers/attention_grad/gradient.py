"""The gradient of a gradient: that of the textbook formula, which stores the scores.

That formula has the statistics in it, so their nodes get no gradient of their own.
"""

from shadowref.autodiff.adjoints import Gradients
from shadowref.autodiff.walk import through
from shadowref.core import Exp
from shadowref.expr.layers.attention_grad.dense import dense_gradients
from shadowref.expr.layers.attention_grad.reference import AttentionGradExp


def vjp(node: AttentionGradExp, grad: Exp) -> Gradients:
    operands = [node.q, node.k, node.v, node.mask, node.grad]
    found = through(
        lambda *given: dense_gradients(node, given)[node._output], operands, grad
    )
    return [*found, None, None]
