"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside, strides_formula
from shadowref.backends.cuda.structs import Struct
from shadowref.core.indices import row_major_strides, with_item
from shadowref.expr.indexing.take_along_axis.reference import TakeAlongAxisExp
from shadowref.expr.layout.broadcast_with_axis.kernel import stretched

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: TakeAlongAxisExp, src: Plan, index: Plan) -> Plan:
    shape, axis = node.src.shape, node.axis
    strides = row_major_strides(shape)
    steps = tuple(s if n > 1 else 0 for n, s in zip(shape, strides, strict=True))
    start = strides_formula(node.shape, with_item(steps, axis, 0))
    index = stretched(index, node.index.shape, node.shape)
    formula = Struct(
        SOURCE,
        "TakeAlongAxis",
        index,
        start,
        index=index,
        start=start,
        extent=shape[axis],
        stride=strides[axis],
    )
    takes_rows = math.prod(node.index.shape[axis + 1 :]) == 1
    return remapped(
        formula, src, node.size, in_order=strides[axis] if takes_rows else 1
    )
