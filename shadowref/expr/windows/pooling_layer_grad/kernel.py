"""Binds the values that kernel.cu's plans need."""

import numpy as np

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, in_memory, source_beside, unread
from shadowref.backends.cuda.structs import Struct
from shadowref.backends.cuda.windows import SPREAD, over_windows, spread
from shadowref.core.dtypes import accumulator
from shadowref.expr.windows.pooling_layer.info import PoolingType
from shadowref.expr.windows.pooling_layer.kernel import counted, layer
from shadowref.expr.windows.pooling_layer_grad.reference import PoolingLayerGradExp

SOURCE = source_beside(__file__)

#: Each element of a window would scan it again, so larger windows are scanned first.
_SMALL_WINDOW = 16


def _forward(gpu: Gpu, node: PoolingLayerGradExp, src: Plan) -> tuple[Plan, Plan]:
    """Return what a MAX or L2 rule reads of each element, and of each window."""
    down, across = node._down.windows, node._across.windows
    if node.info.pool_type is PoolingType.L2:
        mine = gpu.to_read_twice(src)
        wide = accumulator(src.dtype)
        pooled = layer(mine, PoolingType.L2, node._down, node._across, wide)
    else:
        number = np.dtype(np.uint32 if src.size <= 2**32 else np.uint64)
        mine = Plan(SOURCE, "Number", number).giving(number, src.size)
        struct = SOURCE, "FirstMaximum", number
        pooled = over_windows(struct, number, node.grad.size, src, down, across)
    if down.size * across.size > _SMALL_WINDOW:
        pooled = in_memory(gpu.stored(pooled, node.grad.shape))
    return mine, pooled


def plan(gpu: Gpu, node: PoolingLayerGradExp, src: Plan, grad: Plan) -> Plan:
    kind = node.info.pool_type
    if kind is PoolingType.MAX:
        rule = Struct(SPREAD, "ToEqual")
    else:
        counts = {"rows": counted(node._down), "columns": counted(node._across)}
        rule = Struct(SOURCE, "ByCount", f"{kind}_POOL", **counts)
    if kind is PoolingType.AVG:
        mine, pooled = unread(src), unread(grad)
    else:
        mine, pooled = _forward(gpu, node, src)
    windows = node._down.windows, node._across.windows
    result = spread((SOURCE, "PoolingLayerGrad"), rule, *windows, (mine, pooled, grad))
    result.doublings += kind is PoolingType.L2
    return result
