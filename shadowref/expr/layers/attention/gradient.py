"""One kernel computes the scores again, a tile at a time, for all of q, k and v.

A mask of floats gets the gradient at the scores, which alone is stored whole. A
window and lengths become a mask. Under a soft cap, the textbook formula is
differentiated, which stores the scores.
"""

from functools import partial
from typing import Any

import numpy as np

from shadowref.autodiff.adjoints import Gradients, sum_to, wide
from shadowref.autodiff.walk import through
from shadowref.core import Exp, ops
from shadowref.core.dtypes import is_float
from shadowref.expr.indexing.range.numpys import arange
from shadowref.expr.layers.attention.reference import AttentionExp, AttentionSavedExp
from shadowref.expr.layers.attention_grad.dense import (
    dense_gradients,
    for_each_head,
    weights_and_seen,
)
from shadowref.expr.layers.attention_grad.reference import (
    AttentionGradExp,
    AttentionMeanExp,
)


def vjp(node: AttentionExp, grad: Exp) -> Gradients:
    if node.window or node.softcap or node.lengths is not None:
        return through(
            partial(_with_a_mask, node), node._with_gaps(node._operands), grad
        )
    statistics = AttentionSavedExp(node, "statistics")
    mean = AttentionMeanExp(node, grad)
    gradients = [AttentionGradExp(statistics, mean, wrt) for wrt in "qkv"]
    if node.mask is None or not is_float(node.mask.dtype):
        return [*gradients, None, None]
    dense = dense_gradients(node, [node.q, node.k, node.v, node.mask, grad])
    return [*gradients, sum_to(dense["scores"], node.mask.shape), None]


def _with_a_mask(
    node: AttentionExp, q: Exp, k: Exp, v: Exp, mask: Exp | None, lengths: Exp | None
) -> Exp:
    own, key = arange(q.shape[-2])[:, None] + node.diagonal, arange(k.shape[-2])
    is_there: Any = True
    if lengths is not None:
        lengths = lengths.astype(np.int64)[(..., *[None] * min(q.ndim, 3))]
        own = own - (key.size - lengths) * node._follows_lengths
        is_there = key < lengths
        k, v = (ops.where(is_there.mT, x, 0) for x in (k, v))  # or a NaN would spread
    seen = is_there & (key <= own) & (node.window is None or key > own - node.window)
    if mask is None or not is_float(mask.dtype):
        mask = seen if mask is None else seen & mask
    else:
        mask = ops.where(seen, mask, -np.inf)
    plain = AttentionExp(q, k, v, mask, scale=node.scale)
    if node.softcap is None:
        return plain
    k, v = (for_each_head(wide(x), node._heads_per_key()) for x in (k, v))
    scores = node.softcap * ops.tanh(wide(q) @ k.mT * (node.scale / node.softcap))
    return weights_and_seen(plain, scores, mask)[0] @ v
