"""The mean of a query's slopes is also ``grad . out``, which needs no scores.

The planner finds that ``out`` is the forward pass's own, and computes it once.
"""

from shadowref.autodiff.adjoints import wide
from shadowref.core import Exp
from shadowref.expr.layers.attention.reference import AttentionExp, AttentionSavedExp
from shadowref.expr.layers.attention_grad.reference import AttentionMeanExp


def formula(node: AttentionMeanExp) -> Exp:
    out: Exp = AttentionSavedExp(node, "unrounded")
    if node.dtype == node.q.dtype:
        out = AttentionExp(node.q, node.k, node.v, node.mask, scale=node.scale)
        out = out._over(*out._operands, diagonal=node.diagonal)
    return (wide(node.grad) * out).sum(-1)
