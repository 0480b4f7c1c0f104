"""Launches kernel.cu, with a warp for each query or a block for each tile of them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.device import BLOCK, WARP
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.parts import count_parts, launch_in_parts
from shadowref.backends.cuda.plans import Plan, constant, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.backends.cuda.tiling import TILE, resident_tiles
from shadowref.core.dtypes import accumulator
from shadowref.expr.layers.attention.reference import Scored
from shadowref.expr.layout.broadcast_with_axis.kernel import stretched

SOURCE, _SCORES = source_beside(__file__), Path(__file__).with_name("scores.cu")
#: A warp's part of the keys may be this many times shorter than a block's.
_SHORTER = 4
#: Warps only wait for memory, so they need this many times the blocks to keep it busy.
_CROWDING = 2


def launch(gpu: Gpu, node: Scored, out: Output, *operands: Any) -> None:
    *stack, queries, _ = node.q.shape
    heads, keys = math.prod(stack), node.k.shape[-2]
    high = 2 if node.q.dtype.itemsize == 2 else 1  # for tensor cores
    down, (wide, across) = -(-queries // (high * TILE)), column_tiles(node.v.shape[-1])
    warps, blocks = heads * queries * across, heads * down * across
    if are_few := queries <= sizes.few_rows:
        parts = count_parts(warps * WARP / BLOCK / _CROWDING, _SHORTER * keys)
        parts = max(parts, keys // (_SHORTER * sizes.run_length))  # for accuracy
    else:
        parts = count_parts(blocks, keys, TILE)
    both = scores_of(node, *operands), _merged(gpu, node, out, parts)
    fields = dict(zip(("s", "sink"), both, strict=True))
    plain = Struct(
        *(SOURCE, "FewQueries", *both, wide),
        **fields,
        tasks=warps * parts,
        queries=Divisor(queries),
        column_tiles=Divisor(across),
    )
    tiled = Struct(
        *(SOURCE, "Attention", *both, high, wide),
        **fields,
        tasks=blocks * parts,
        heads=Divisor(heads),
        column_tiles=Divisor(across),
        bands=down,
    )
    if min(high, wide) == 1:  # a band of wide sums needs all the registers
        tiled.resident = resident_tiles(accumulator(node.dtype))
    kernel, threads = (plain, warps * WARP) if are_few else (tiled, blocks * BLOCK)
    launch_in_parts(gpu, kernel, threads * parts, both[1:], [plain, tiled])


def column_tiles(width: int) -> tuple[int, int]:
    """Return the tiles that a block sums side by side, and the blocks for ``width``."""
    return (1, 1) if width <= TILE else (2, -(-width // (2 * TILE)))


def _merged(gpu: Gpu, node: Scored, out: Output, parts: int) -> Struct:
    working = accumulator(node.dtype)
    if out.has_epilogue:
        plans = {"out": out.sink(node)}
    else:
        plans = {"out": out.rounding(out.optional("result", node.q.dtype))}
    plans |= {name: out.optional(name, working) for name in ("unrounded", "statistics")}
    rows, width = math.prod(node.q.shape[:-1]), node.v.shape[-1]
    columns = max(width, 1)
    return Struct(
        SOURCE,
        "Merged",
        *(working, *plans.values()),
        partial=gpu.empty((rows, parts, 2 + columns), working) if parts > 1 else None,
        **plans,
        size=rows * columns,
        width=width,
        parts=Divisor(parts),
        columns=Divisor(columns),
    )


def scores_of(
    node: Scored,
    q: Plan,
    k: Plan,
    v: Plan,
    mask: Plan | None,
    lengths: Plan | None = None,
) -> Struct:
    """Describe the operands and the scores of ``node``."""
    (queries, depth), (keys, width) = node.q.shape[-2:], node.v.shape[-2:]
    scores = (*node.q.shape[:-1], keys)
    if mask is None or node.mask is None or not keys:
        mask = constant(np.True_, math.prod(scores))
    else:
        mask = stretched(mask, node.mask.shape, scores)
    if lengths is None:
        lengths = constant(np.int64(keys), math.prod(scores[:-3]))
    plans = {"q": q, "k": k, "v": v, "mask": mask, "lengths": lengths}
    return Struct(
        _SCORES,
        "Scores",
        *plans.values(),
        **plans,
        scale=accumulator(node.dtype).type(node.scale),
        softcap=accumulator(node.dtype).type(node.softcap or 0),
        queries=queries,
        keys=keys,
        depth=depth,
        width=width,
        diagonal=node.diagonal,
        window=node.window or 0,
        follows_lengths=int(node._follows_lengths),
        heads_per_key=Divisor(node._heads_per_key()),
        heads=Divisor(math.prod(node.q.shape[-3:-2])),
    )
