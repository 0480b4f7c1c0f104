"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.backends.cuda.windows import over_windows
from shadowref.expr.windows.spatial_pool.reference import PoolingExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: PoolingExp, src: Plan) -> Plan:
    reducer = folding(node.reducer, node.dtype, node.ksize_y * node.ksize_x)
    struct = SOURCE, "Pool", reducer
    return over_windows(struct, node.dtype, node.size, src, *node._windows())
