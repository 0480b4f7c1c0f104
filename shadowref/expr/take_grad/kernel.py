"""Groups the rows by index on the host, and binds the result to kernel.cu's plan."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, sum_dtype
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.take_grad.reference import TakeGradExp

SOURCE = source_beside(__file__)
_INT64 = np.dtype(np.int64)


def _sorted_order(index: NDArray[Any], limit: int) -> NDArray[Any]:
    """Sort in linear time, 16 bits at a time: NumPy's radix sort takes no more."""
    order = np.arange(index.size)
    for shift in range(0, limit.bit_length(), 16):
        digits = (index[order] >> shift).astype(np.uint16)
        order = order[np.argsort(digits, kind="stable")]
    return order


def plan(gpu: Gpu, node: TakeGradExp, index: Plan, src: Plan) -> Plan:
    assert index.memory  # the planner stores every index operand
    rows = gpu.download(index.memory).astype(_INT64).ravel()
    bits = node._group_bits()
    groups = ((node.input_dim - 1) >> bits) + 1
    starts = np.cumsum(np.bincount((rows >> bits) + 1, minlength=groups + 1))
    order = _sorted_order(rows >> bits, groups)
    # However many rows share an index, the kernel is the same.
    total = sum_dtype(node.dtype, math.inf)
    return Plan(
        SOURCE,
        "TakeGrad",
        total,
        src,
        src=src,
        starts=gpu.upload(starts, _INT64),
        order=gpu.upload(order, _INT64),
        rows=gpu.upload(rows[order], _INT64),
        bits=bits,
        width=Divisor(node.size // node.input_dim),
    ).giving(node.dtype, node.size, loops=True)
