"""One kernel computes the scores again, a tile at a time, for all of q, k and v.

A mask of floats gets the gradient at the scores, which alone is stored whole.
"""

from shadowref.autodiff.adjoints import Gradients, sum_to
from shadowref.core import Exp
from shadowref.core.dtypes import is_float
from shadowref.expr.layers.attention.reference import AttentionExp, AttentionSavedExp
from shadowref.expr.layers.attention_grad.dense import dense_gradients
from shadowref.expr.layers.attention_grad.reference import (
    AttentionGradExp,
    AttentionMeanExp,
)


def vjp(node: AttentionExp, grad: Exp) -> Gradients:
    statistics = AttentionSavedExp(node, "statistics")
    mean = AttentionMeanExp(node, grad)
    gradients = [AttentionGradExp(statistics, mean, wrt) for wrt in "qkv"]
    if node.mask is None or not is_float(node.mask.dtype):
        return [*gradients, None]
    dense = dense_gradients(node, [node.q, node.k, node.v, node.mask, grad])
    return [*gradients, sum_to(dense["scores"], node.mask.shape)]
