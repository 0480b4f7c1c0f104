"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.core.reducers import MAXIMUM
from shadowref.expr.windows.max_pool.reference import MaxPoolExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: MaxPoolExp, src: Plan) -> Plan:
    reducer, windows = folding(MAXIMUM, node.dtype), layers.volume(node.windows)
    result = Plan(SOURCE, "MaxPool", reducer, src, windows, src=src, windows=windows)
    return result.giving(node.dtype, node.size, loops=True)
