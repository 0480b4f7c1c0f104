"""Binds the values that kernel.cu's plan needs."""

import numpy as np

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import (
    Plan,
    in_memory,
    source_beside,
    sum_dtype,
    windows,
)
from shadowref.backends.cuda.structs import Divisor
from shadowref.core.dtypes import accumulator
from shadowref.expr.pooling_layer.info import PoolingType
from shadowref.expr.pooling_layer.kernel import counted, layer
from shadowref.expr.pooling_layer_grad.reference import PoolingLayerGradExp
from shadowref.expr.scalar.kernel import constant

SOURCE = source_beside(__file__)

#: Each element of a window would scan it again, so larger windows are scanned first.
_SMALL_WINDOW = 16


def _forward(gpu: Gpu, node: PoolingLayerGradExp, src: Plan, grad: Plan) -> Plan:
    down, across, kind = node._down.windows, node._across.windows, node.info.pool_type
    if kind is PoolingType.AVG:
        return constant(src.dtype.type(0), grad.size)  # never read
    if kind is PoolingType.L2:
        found = layer(src, kind, node._down, node._across, accumulator(src.dtype))
    else:
        fields = {"src": src, "down": windows(down), "across": windows(across)}
        found = Plan(SOURCE, "FirstMaximum", src, **fields)
        found.giving(np.dtype(np.int64), grad.size, loops=True)
    if down.size * across.size <= _SMALL_WINDOW:
        return found
    return in_memory(gpu.stored(found, node.grad.shape))


def plan(gpu: Gpu, node: PoolingLayerGradExp, src: Plan, grad: Plan) -> Plan:
    down, across = node._down.windows, node._across.windows
    total = sum_dtype(node.dtype, down.overlap * across.overlap)
    twice = node.info.pool_type is not PoolingType.AVG  # here, and in `forward`
    if twice:
        src = gpu.to_read_twice(src)
    forward = _forward(gpu, node, src, grad)
    return Plan(
        SOURCE,
        "PoolingLayerGrad",
        *(f"{node.info.pool_type}_POOL", total, src, grad, forward),
        src=src,
        grad=grad,
        forward=forward,
        down=windows(down),
        across=windows(across),
        rows=counted(node._down),
        columns=counted(node._across),
        height=Divisor(down.extent),
        width=Divisor(across.extent),
    ).giving(node.dtype, node.size, loops=True, twice=twice)
