"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, spread
from shadowref.expr.spatial_unpool.reference import UnPoolingExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: UnPoolingExp, src: Plan, pooled: Plan, grad: Plan) -> Plan:
    down, across = node._windows()
    return spread((SOURCE, "UnPool"), node.reducer, down, across, (src, pooled, grad))
