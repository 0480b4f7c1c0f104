"""Copies the source, sorts the indices, and launches kernel.cu's kernel."""

import math

import numpy as np

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import (
    Plan,
    in_memory,
    source_beside,
    strided,
    strides_formula,
    sum_dtype,
)
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core.indices import row_major_strides
from shadowref.expr.indexing.scatter.reference import ScatterExp
from shadowref.expr.indexing.sort.kernel import sorted_rows

SOURCE = source_beside(__file__)


def launch(
    gpu: Gpu, node: ScatterExp, out: Output, src: Plan, index: Plan, updates: Plan
) -> None:
    if not out.is_in_place:
        out.store(src)
    if not updates.size:
        return
    (_, extent, inner), count = node._around(), node.updates.shape[node.axis]
    lines, line = _lines(node, index)
    front = Plan(SOURCE, "FromTheFront", lines, src=lines, extent=extent)
    positions, order = sorted_rows(
        gpu, front.giving(np.dtype(np.int64), index.size), count
    )
    target, total = in_memory(out.array), sum_dtype(node.dtype, math.inf)
    kernel = Struct(
        *(SOURCE, "Scatter", total, target, updates, line, node.adds),
        out=target,
        updates=updates,
        line=line,
        positions=positions,
        order=order,
        size=updates.size,
        extent=extent,
        count=Divisor(count),
        inner=Divisor(inner),
    )
    gpu.launch(kernel, updates.size)


def _lines(node: ScatterExp, index: Plan) -> tuple[Plan, Struct]:
    """Return the indices with their axis last, and where each update's line starts."""
    shape, axis = node.index.shape, node.axis
    order = [*(a for a in range(len(shape)) if a != axis), axis]
    moved, strides = tuple(shape[a] for a in order), row_major_strides(shape)
    steps = dict(zip(order, row_major_strides(moved), strict=True))
    starts = [steps[a] if a != axis and n > 1 else 0 for a, n in enumerate(shape)]
    lines = strided(index, moved, [strides[a] for a in order])
    return lines, strides_formula(node.updates.shape, starts)
