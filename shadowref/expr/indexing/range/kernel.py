"""Binds the values that kernel.cu's plan needs."""

import numpy as np

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor
from shadowref.core.dtypes import is_float, wrapped
from shadowref.expr.indexing.range.reference import RangeExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: RangeExp) -> Plan:
    exact = np.dtype(np.float64 if is_float(node.dtype) else np.uint64)
    start, step = (
        wrapped(n, exact) if isinstance(n, int) else np.float64(n)
        for n in (node._first, node._stride)
    )
    fields = {"start": start, "step": step, "repeat": Divisor(node.repeat)}
    return Plan(SOURCE, "Range", node.dtype, exact, **fields).giving(
        node.dtype, node.size
    )
