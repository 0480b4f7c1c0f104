"""Launches kernel.cu's plain loop or its tiled product, with the sums in parts."""

import math

from shadowref.backends.cuda import layers, sizes
from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.parts import count_parts, launch_in_parts, parts_of
from shadowref.backends.cuda.plans import Plan, constant, source_beside
from shadowref.backends.cuda.reduction import value_sink
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.backends.cuda.tiling import tiling_of
from shadowref.core.dtypes import accumulator
from shadowref.expr.products.conv.kernel import FEW_FILTERS
from shadowref.expr.products.conv_weight_grad.reference import ConvWeightGradExp

SOURCE = source_beside(__file__)
#: The weights that a thread of the plain kernel sums at once: a filter of 3x3.
_WEIGHTS = 9


def launch(
    gpu: Gpu, node: ConvWeightGradExp, out: Output, src: Plan, grad: Plan
) -> None:
    if not grad.size:
        gpu.save(constant(node.dtype.type(0), node.size), out.array)
        return
    images, rows, *extents = node.grad.shape
    total, filters = accumulator(node.dtype), rows // node.groups
    terms, weights = images * math.prod(extents), node.size // rows
    windows = layers.volume(node.windows)
    meetings = Struct(
        *(SOURCE, "Meetings", src, grad, windows),
        src=src,
        grad=grad,
        windows=windows,
        groups=node.groups,
        channels=node.shape[1],
        filters=filters,
        terms=terms,
        area=Divisor(math.prod(extents)),
    )
    if filters < FEW_FILTERS:
        kernel, blocks = _direct(gpu, out, meetings, rows, weights)
    else:
        tiling = tiling_of(total, node.groups, filters, terms, weights)
        sink = _sink(gpu, out, tiling.fields["parts"].value)
        fields = {"m": meetings, "sink": sink, "tiling": tiling}
        kernel = Struct(SOURCE, "WeightGrad", meetings, sink, tiling, **fields)
        blocks = tiling.fields["tasks"]
    launch_in_parts(gpu, kernel, blocks * BLOCK, [kernel.fields["sink"]])


def _sink(gpu: Gpu, out: Output, parts: int) -> Struct:
    total, finish = accumulator(out.array.dtype), value_sink(out.array)(None)
    return parts_of(gpu, total, finish, out.array.size, parts)


def _direct(
    gpu: Gpu, out: Output, meetings: Struct, rows: int, weights: int
) -> tuple[Struct, int]:
    chunks, terms = -(-weights // _WEIGHTS), meetings.fields["terms"]
    for_accuracy = terms // (BLOCK * sizes.run_length)
    parts = max(count_parts(rows * chunks, terms, BLOCK), for_accuracy)
    sink, total = _sink(gpu, out, parts), accumulator(out.array.dtype)
    kernel = Struct(
        *(SOURCE, "DirectWeightGrad", total, meetings, sink, _WEIGHTS),
        m=meetings,
        sink=sink,
        tasks=rows * chunks * parts,
        weights=weights,
        parts=Divisor(parts),
        chunks=Divisor(chunks),
        filters=Divisor(meetings.fields["filters"]),
    )
    return kernel, kernel.fields["tasks"]
