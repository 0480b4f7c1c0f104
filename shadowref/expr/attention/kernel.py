"""Launches kernel.cu, with a block for each tile of the output."""

import numpy as np

from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core.dtypes import accumulator
from shadowref.expr.attention.reference import AttentionExp
from shadowref.expr.broadcast_with_axis.kernel import stretched
from shadowref.expr.scalar.kernel import constant

SOURCE = source_beside(__file__)
#: A block's tile of the output.
_QUERIES, _COLUMNS = 32, 128


def launch(
    gpu: Gpu,
    node: AttentionExp,
    out: Plan,
    q: Plan,
    k: Plan,
    v: Plan,
    mask: Plan | None,
) -> None:
    (queries, width), (keys, depth) = node.shape[-2:], node.k.shape[-2:]
    if mask is None or node.mask is None or not keys:
        mask = constant(np.True_, node.size // width * keys)
    else:
        mask = stretched(mask, node.mask.shape, (*node.shape[:-1], keys))
    down, across = -(-queries // _QUERIES), -(-width // _COLUMNS)
    tasks = node.size // (queries * width) * down * across
    plans = {"q": q, "k": k, "v": v, "mask": mask, "out": out}
    kernel = Struct(
        SOURCE,
        "Attention",
        *plans.values(),
        **plans,
        scale=accumulator(node.dtype).type(node.scale),
        tasks=tasks,
        queries=queries,
        keys=keys,
        depth=depth,
        width=width,
        diagonal=node.diagonal,
        query_tiles=Divisor(down),
        column_tiles=Divisor(across),
        heads_per_key=Divisor(node._heads_per_key()),
    )
    gpu.launch(kernel, tasks * BLOCK)
