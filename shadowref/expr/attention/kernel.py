"""Launches kernel.cu, with a block for each tile of the output."""

import math
from typing import Any

import numpy as np

from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core.dtypes import accumulator
from shadowref.expr.attention.reference import Scored
from shadowref.expr.broadcast_with_axis.kernel import stretched
from shadowref.expr.scalar.kernel import constant

SOURCE = source_beside(__file__)
#: A block's tile of the output.
_ROWS, _COLUMNS = 32, 128


def launch(gpu: Gpu, node: Scored, out: Plan, *operands: Any) -> None:
    kernel = attention_struct(node, out, *operands)
    gpu.launch(kernel, kernel.fields["tasks"] * BLOCK)


def attention_struct(
    node: Scored, out: Plan, q: Plan, k: Plan, v: Plan, mask: Plan | None
) -> Struct:
    """Describe the scores of ``node``, and the tiles of its result."""
    (queries, depth), (keys, width) = node.q.shape[-2:], node.v.shape[-2:]
    scores = (*node.q.shape[:-1], keys)
    if mask is None or node.mask is None or not keys:
        mask = constant(np.True_, math.prod(scores))
    else:
        mask = stretched(mask, node.mask.shape, scores)
    down, across = -(-node.shape[-2] // _ROWS), -(-node.shape[-1] // _COLUMNS)
    plans = {"q": q, "k": k, "v": v, "mask": mask, "out": out}
    return Struct(
        SOURCE,
        "Attention",
        *plans.values(),
        **plans,
        scale=accumulator(node.dtype).type(node.scale),
        tasks=math.prod(node.shape[:-2]) * down * across,
        queries=queries,
        keys=keys,
        depth=depth,
        width=width,
        diagonal=node.diagonal,
        row_tiles=Divisor(down),
        column_tiles=Divisor(across),
        heads_per_key=Divisor(node._heads_per_key()),
    )
