"""Attention's gradients as the textbook has them, with all the scores in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shadowref.autodiff.adjoints import wide
from shadowref.core import Exp, ops
from shadowref.core.dtypes import is_float
from shadowref.expr.indexing.range.reference import range as arange
from shadowref.expr.layers.attention.reference import Scored
from shadowref.expr.layers.softmax.reference import softmax
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to


def dense_gradients(node: Scored, operands: Sequence[Any]) -> dict[str, Exp]:
    """Return the gradients at q, k, v and the scores."""
    q, k, v, mask, grad = operands
    q, k, v, grad = map(wide, (q, k, v, grad))
    shared = node._heads_per_key()
    k, v = for_each_head(k, shared), for_each_head(v, shared)
    p, seen = weights_and_seen(node, q @ k.mT * node.scale, mask)
    slopes = ops.where(seen, grad @ v.mT, 0)
    d_scores = p * (slopes - (p * slopes).sum(-1, keepdims=True))
    return {
        "scores": d_scores,
        "q": d_scores @ k * node.scale,
        "k": _for_each_key_head(d_scores.mT @ q * node.scale, shared),
        "v": _for_each_key_head(p.mT @ grad, shared),
    }


def weights_and_seen(node: Scored, scores: Exp, mask: Exp | None) -> tuple[Exp, Exp]:
    """Return the softmax of the masked scores, and which of them are not masked."""
    query, key = (arange(0, n, dtype=np.int64) for n in scores.shape[-2:])
    seen = key <= query[:, None] + node.diagonal
    if mask is not None and is_float(mask.dtype):
        scores = scores + mask
    elif mask is not None:
        seen = seen & mask
    seen = seen & (scores != -np.inf)
    # A query with no key would have NaN weights, so it gets even ones, and then zeros.
    hidden = ops.where(seen.any(-1, keepdims=True), scores.dtype.type(-np.inf), 0)
    return ops.where(seen, softmax(ops.where(seen, scores, hidden)), 0), seen


def for_each_head(x: Exp, shared: int) -> Exp:
    """Repeat keys or values for the heads that share them."""
    if shared == 1:
        return x
    *outer, heads, tokens, width = x.shape
    copies = broadcast_to(x[..., None, :, :], (*outer, heads, shared, tokens, width))
    return copies.reshape(*outer, heads * shared, tokens, width)


def _for_each_key_head(x: Exp, shared: int) -> Exp:
    if shared == 1:
        return x
    *outer, heads, tokens, width = x.shape
    return x.reshape(*outer, heads // shared, shared, tokens, width).sum(-3)
