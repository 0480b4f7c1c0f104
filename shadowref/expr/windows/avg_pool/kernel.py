"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, folding, source_beside
from shadowref.core.reducers import SUM
from shadowref.expr.windows.avg_pool.reference import AvgPoolExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: AvgPoolExp, src: Plan) -> Plan:
    reducer = folding(SUM, node.dtype, node._cost())
    windows, counted = layers.volume(node.windows), layers.volume(node._counted())
    result = Plan(
        SOURCE,
        "AvgPool",
        reducer,
        src,
        windows,
        src=src,
        windows=windows,
        counted=counted,
    )
    return result.giving(node.dtype, node.size, loops=True)
