"""Launches kernel.cu for the queries' gradient, and for those of keys and values."""

import math

from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.parts import count_parts, launch_in_parts, parts_of
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.backends.cuda.tiling import TILE, resident_tiles
from shadowref.core.dtypes import accumulator
from shadowref.expr.layers.attention.kernel import column_tiles, scores_of
from shadowref.expr.layers.attention_grad.reference import Backward

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu,
    node: Backward,
    out: Output,
    q: Plan,
    k: Plan,
    v: Plan,
    mask: Plan | None,
    grad: Plan,
    statistics: Plan,
    mean: Plan,
) -> None:
    inputs = {"s": scores_of(node, q, k, v, mask), "grad": grad}
    inputs |= {"statistics": statistics, "mean": mean}
    if "q" in out.arrays:
        _launch(gpu, node, out, inputs, ("q", "nothing"))
    if out.arrays.keys() & {"k", "v"}:
        _launch(gpu, node, out, inputs, ("k", "v"))


def _launch(
    gpu: Gpu,
    node: Backward,
    out: Output,
    inputs: dict[str, Struct],
    names: tuple[str, str],
) -> None:
    owns_keys, working = "k" in names, accumulator(node.dtype)
    own, other = (node.k, node.q) if owns_keys else (node.q, node.k)
    width = max(out.arrays[name].shape[-1] for name in names if name in out.arrays)
    down, (wide, across) = -(-own.shape[-2] // TILE), column_tiles(width)
    blocks = math.prod(own.shape[:-2]) * down * across
    heads = node._heads_per_key() if owns_keys else 1
    parts = count_parts(blocks, heads * other.shape[-2], TILE)
    outs = [out.rounding(out.optional(name, node.dtype)) for name in names]
    sinks = [parts_of(gpu, working, x, x.size, parts if x.size else 1) for x in outs]
    wanted = [name in out.arrays for name in names]
    kernel = Struct(
        SOURCE,
        "Backward",
        *(*inputs.values(), *sinks, wide, owns_keys, *wanted),
        **inputs,
        at_matched=sinks[0],
        at_values=sinks[1],
        tasks=blocks * parts,
        parts=Divisor(parts),
        owners=Divisor(math.prod(own.shape[:-2])),
        column_tiles=Divisor(across),
        row_tiles=down,
    )
    if wide == 1:  # wider sums need all the registers
        kernel.resident = resident_tiles(working)
    launch_in_parts(gpu, kernel, blocks * parts * BLOCK, sinks)
