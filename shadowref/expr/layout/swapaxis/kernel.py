"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.layout.swapaxis.reference import SwapAxisExp
from shadowref.expr.layout.transpose.kernel import permuted

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: SwapAxisExp, src: Plan) -> Plan:
    axes = node._swapped(tuple(range(node.ndim)))
    return permuted(src, node.src.shape, axes, (SOURCE, "SwapAxis"))
