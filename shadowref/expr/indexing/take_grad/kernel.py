"""Sorts the indices, and binds the result to kernel.cu's plan."""

import math

import numpy as np

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, constant, source_beside, sum_dtype
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.indexing.sort.kernel import sorted_rows
from shadowref.expr.indexing.take_grad.reference import TakeGradExp
from shadowref.expr.maps.typecast.kernel import cast

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: TakeGradExp, index: Plan, src: Plan) -> Plan:
    if not index.size:
        return constant(node.dtype.type(0), node.size)
    rows, order = sorted_rows(gpu, cast(index, np.dtype(np.int64)), index.size)
    # However many rows share an index, the kernel is the same.
    total = sum_dtype(node.dtype, math.inf)
    return Plan(
        SOURCE,
        "TakeGrad",
        total,
        src,
        src=src,
        rows=rows,
        order=order,
        count=index.size,
        width=Divisor(node.size // node.input_dim),
    ).giving(node.dtype, node.size, loops=True)
