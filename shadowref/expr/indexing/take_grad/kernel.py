"""Groups the rows by index on the host, and binds the result to kernel.cu's plan."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, sum_dtype
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.indexing.take_grad.reference import TakeGradExp

SOURCE = source_beside(__file__)
_INT64 = np.dtype(np.int64)


def _sorted_order(index: NDArray[Any], limit: int) -> NDArray[Any]:
    """Sort in linear time, 16 bits at a time: NumPy's radix sort takes no more."""
    order = np.arange(index.size)
    for shift in range(0, limit.bit_length(), 16):
        digits = (index[order] >> shift).astype(np.uint16)
        order = order[np.argsort(digits, kind="stable")]
    return order


def _grouped(index: NDArray[Any], bits: int, groups: int) -> list[NDArray[Any]]:
    """Return where each group starts, the rows in their groups, and their indices."""
    rows = index.astype(_INT64).ravel()
    starts = np.cumsum(np.bincount((rows >> bits) + 1, minlength=groups + 1))
    order = _sorted_order(rows >> bits, groups)
    return [starts, order, rows[order]]


def plan(gpu: Gpu, node: TakeGradExp, index: Plan, src: Plan) -> Plan:
    assert index.memory  # the planner stores every index operand
    bits = node._group_bits()
    groups = ((node.input_dim - 1) >> bits) + 1
    starts, order, rows = tables = [
        gpu.empty((size,), _INT64, "the rows, grouped by index")
        for size in (groups + 1, index.size, index.size)
    ]
    gpu.on_host(lambda copy: _grouped(copy, bits, groups), [index.memory], tables)
    # However many rows share an index, the kernel is the same.
    total = sum_dtype(node.dtype, math.inf)
    return Plan(
        SOURCE,
        "TakeGrad",
        total,
        src,
        src=src,
        starts=starts,
        order=order,
        rows=rows,
        bits=bits,
        width=Divisor(node.size // node.input_dim),
    ).giving(node.dtype, node.size, loops=True)
