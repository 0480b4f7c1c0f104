"""What the usual mistakes in an attention kernel compute."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Case, Convention, rebuilt
from shadowref.core import Exp
from shadowref.core.dtypes import accumulator
from shadowref.expr.layers.attention.cases_bound import keys_seen
from shadowref.expr.layers.attention.reference import AttentionExp
from shadowref.expr.layout.concatenate.numpys import repeat

_TILES = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


def slips(case: Case) -> Iterator[Convention]:
    """Yield each with its cause."""
    node, given = case.expression, case.arguments
    queries, keys = node.q.shape[-2], node.k.shape[-2]
    if given.get("causal"):
        is_upper = given["causal"] != "lower_right"
        corner, other = (
            ("lower right", keys - queries) if is_upper else ("upper left", 0)
        )
        off_by_one = "its causal mask is off by one: a query sees one key too"
        diagonals = {
            f"its causal mask is aligned to the {corner} corner": other,
            f"{off_by_one} many": node.diagonal + 1,
            f"{off_by_one} few": node.diagonal - 1,
        }
        for cause, diagonal in diagonals.items():
            yield cause, partial(node._over, *node._operands, diagonal=diagonal)
    if node._heads_per_key() > 1:
        heads = np.arange(node.shape[-3]) % node.k.shape[-3]
        others = {name: np.take(given[name], heads, -3) for name in "kv"}
        yield (
            "head h reads key head h % G, and not h // (H / G)",
            partial(rebuilt, case, **others),
        )
    yield "it does not scale the scores", partial(rebuilt, case, scale=1)
    if node.mask is not None and node.mask.dtype.kind == "b":
        yield (
            "its mask drops a key where it is true",
            partial(rebuilt, case, mask=~given["mask"]),
        )
    for tile in (n for n in _TILES if n < keys):
        for part in "both its sums", "its sum of values", "its sum of weights":
            cause = f"it does not rescale {part} when a tile of keys raises the maximum"
            yield cause, partial(_not_rescaled, case, tile, part)


def option_slips(node: AttentionExp) -> Iterator[Convention]:
    """Yield the mistakes with the window, the soft cap and the lengths."""
    changed = partial(partial, node._over, *node._operands)
    if node.window is not None:
        off_by_one = "its window is off by one: a query sees one key too"
        yield f"{off_by_one} many", changed(window=node.window + 1)
        yield f"{off_by_one} few", changed(window=node.window - 1)
        yield "it ignores the window", changed(window=None)
    if node.softcap is not None:
        yield "it drops the soft cap", changed(softcap=None)
    if node.lengths is not None:
        cause = (
            "it reads values past the length, and 0 times NaN is NaN. If your cache "
            "never holds NaN there, pass unread=1000"
        )
        yield cause, partial(_spoilt, node)
    if node._follows_lengths:
        cause = "its causal mask ends at the last row of k, and not at the length"
        yield cause, changed(_follows_lengths=False)


def _spoilt(node: AttentionExp) -> Exp:
    zeros = (node.v * 0).sum(-2, keepdims=True)
    return node + (repeat(zeros, node._heads_per_key(), -3) if node.ndim > 2 else zeros)


slips_of.register(AttentionExp, option_slips)


def _added_and_scores(node: AttentionExp) -> tuple[Array, Array]:
    """Return what the masks add to the scores, and the scores with that."""
    q, k = (np.asarray(x.numpy(), np.float64) for x in (node.q, node.k))
    k = np.repeat(k, node._heads_per_key(), -3) if node.ndim > 2 else k
    lengths = None if node.lengths is None else node.lengths.numpy()
    added = np.where(keys_seen(node, lengths), 0, -np.inf)
    if node.mask is not None:
        mask: Any = node.mask.numpy()
        added = added + (
            np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float)
        )
    scores, cap = q @ k.mT * node.scale, node.softcap
    scores = scores if cap is None else cap * np.tanh(scores / cap)
    return added, np.where(added == -np.inf, added, scores + added)


def _not_rescaled(case: Case, tile: int, part: str) -> Exp:
    """A weight that is not rescaled is too large by the maximum's later rise."""
    node = case.expression
    added, scores = _added_and_scores(node)
    keys, work = scores.shape[-1], accumulator(node.dtype)
    ends = np.minimum((np.arange(keys) // tile + 1) * tile, keys) - 1
    running = np.maximum.accumulate(scores, -1)
    rise = np.nan_to_num(running[..., -1:] - running[..., ends], nan=0, posinf=0)
    weights = np.exp(scores - running[..., -1:])
    excess = np.nan_to_num(
        np.exp(scores - running[..., -1:] + rise).sum(-1) / weights.sum(-1), nan=1
    )
    operands = {name: np.asarray(case.arguments[name], work) for name in "qkv"}
    if part == "its sum of weights":
        result = rebuilt(case, **operands) / excess[..., None].astype(work)
    else:
        result = rebuilt(case, **operands, mask=(added + rise).astype(work))
        result = (
            result
            if part == "both its sums"
            else result * excess[..., None].astype(work)
        )
    wrong: Exp = result.astype(node.dtype)
    return wrong
