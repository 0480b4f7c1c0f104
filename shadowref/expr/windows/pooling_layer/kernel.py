"""Binds the values that kernel.cu's plan needs."""

import numpy as np

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.backends.cuda.structs import Struct
from shadowref.backends.cuda.windows import WINDOWS, over_windows
from shadowref.core import DType, ops
from shadowref.core.dtypes import accumulator, is_float
from shadowref.core.reducers import MAXIMUM, SUM
from shadowref.expr.maps.map.kernel import apply
from shadowref.expr.maps.typecast.kernel import cast
from shadowref.expr.windows.pooling_layer.info import LayerAxis, PoolingType
from shadowref.expr.windows.pooling_layer.reference import PoolingLayerExp

SOURCE = source_beside(__file__)


def counted(axis: LayerAxis) -> Struct:
    """Return the struct that gives each window's divisor along one axis."""
    first, end = axis.counted
    size = min(axis.windows.size, end + axis.windows.before)
    return Struct(WINDOWS, "Counted", size=size, first=first, end=end)


def layer(
    src: Plan, kind: PoolingType | str, down: LayerAxis, across: LayerAxis, dtype: DType
) -> Plan:
    """Return the plan of a pooling layer, rounded to ``dtype``."""
    size = src.size // (down.windows.extent * across.windows.extent)
    size *= down.windows.number * across.windows.number
    if kind is PoolingType.L2:
        src = apply(
            ops.square, accumulator(src.dtype), cast(src, accumulator(src.dtype))
        )
    if kind is PoolingType.MAX:
        reducer = folding(MAXIMUM, src.dtype)
    else:  # an integer sum must not wrap
        total = src.dtype if is_float(src.dtype) else np.dtype(np.int64)
        reducer = folding(SUM, total, down.windows.size * across.windows.size)
    struct = SOURCE, "PoolingLayer", f"{kind}_POOL", dtype, reducer
    counts = {"rows": counted(down), "columns": counted(across)}
    return over_windows(
        struct, dtype, size, src, down.windows, across.windows, **counts
    )


def plan(gpu: Gpu, node: PoolingLayerExp, src: Plan) -> Plan:
    return layer(src, node.info.pool_type, node._down, node._across, node.dtype)
