"""Attention over a lazy lookup, of which it reads only the rows below each length."""

import numpy as np

from shadowref.core import Exp, ops
from shadowref.expr.indexing.range.numpys import arange
from shadowref.expr.indexing.take.reference import take
from shadowref.expr.layers.paged_attention.reference import PagedAttentionExp


def formula(node: PagedAttentionExp) -> Exp:
    return attended(node, *node._operands)


def attended(
    node: PagedAttentionExp,
    q: Exp,
    k: Exp,
    v: Exp,
    table: Exp,
    lengths: Exp,
    mask: Exp | None = None,
) -> Exp:
    """Build ``node`` from other operands of the same shapes."""
    (pages, heads, size, _), (batch, slots) = k.shape, table.shape
    is_read = arange(slots) * size < lengths.astype(np.int64)[:, None]
    # Looking up where each page starts checks its number.
    starts = take(ops.where(is_read, table, 0), arange(pages) * heads)
    starts._set(_function="paged_attention's table")
    rows = starts[:, None] + arange(heads)[:, None]

    def in_order(x: Exp) -> Exp:
        found = take(rows, x.reshape(pages * heads, *x.shape[2:]))
        return found.reshape(batch, heads, slots * size, x.shape[-1])

    return node._attending(q, in_order(k), in_order(v), lengths, mask)
