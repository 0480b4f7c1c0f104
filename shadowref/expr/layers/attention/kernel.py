"""Launches kernel.cu, with a block for each tile of the output."""

import math
from typing import Any

import numpy as np

from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, constant, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import Shape
from shadowref.core.dtypes import accumulator
from shadowref.expr.layers.attention.reference import Scored
from shadowref.expr.layout.broadcast_with_axis.kernel import stretched

SOURCE = source_beside(__file__)
#: A block's tile of the output.
_ROWS, _COLUMNS = 32, 128


def launch(gpu: Gpu, node: Scored, out: Output, *operands: Any) -> None:
    working = accumulator(node.dtype)
    saved = [out.optional(name, working) for name in ("unrounded", "statistics")]
    if out.has_epilogue:
        sink = out.sink(node)
    else:
        sink = out.rounding(out.optional("result", node.q.dtype))
    shape = (*node.q.shape[:-1], max(node.v.shape[-1], 1))
    kernel = attention_struct(node, shape, (sink, *saved), *operands)
    gpu.launch(kernel, kernel.fields["tasks"] * BLOCK)


def attention_struct(
    node: Scored,
    shape: Shape,
    outs: tuple[Plan, ...],
    q: Plan,
    k: Plan,
    v: Plan,
    mask: Plan | None,
    lengths: Plan | None = None,
) -> Struct:
    """Describe the scores of ``node``, and the tiles of a result of ``shape``."""
    (queries, depth), (keys, width) = node.q.shape[-2:], node.v.shape[-2:]
    scores = (*node.q.shape[:-1], keys)
    if mask is None or node.mask is None or not keys:
        mask = constant(np.True_, math.prod(scores))
    else:
        mask = stretched(mask, node.mask.shape, scores)
    down, across = -(-shape[-2] // _ROWS), -(-shape[-1] // _COLUMNS)
    if lengths is None:
        lengths = constant(np.int64(keys), math.prod(scores[:-3]))
    plans = {"q": q, "k": k, "v": v, "mask": mask, "lengths": lengths}
    plans |= zip(("out", "unrounded", "statistics"), outs, strict=True)
    return Struct(
        SOURCE,
        "Attention",
        *plans.values(),
        **plans,
        scale=accumulator(node.dtype).type(node.scale),
        softcap=accumulator(node.dtype).type(node.softcap or 0),
        tasks=math.prod(shape[:-2]) * down * across,
        queries=queries,
        keys=keys,
        depth=depth,
        width=width,
        diagonal=node.diagonal,
        window=node.window or 0,
        follows_lengths=int(node._follows_lengths),
        row_tiles=Divisor(down),
        column_tiles=Divisor(across),
        heads_per_key=Divisor(node._heads_per_key()),
        heads=Divisor(math.prod(node.q.shape[-3:-2])),
    )
