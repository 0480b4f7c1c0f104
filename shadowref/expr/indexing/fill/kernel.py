"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.indexing.fill.reference import MatFillRowElementExp

SOURCE = source_beside(__file__)


def plan(
    gpu: Gpu, node: MatFillRowElementExp, src: Plan, val: Plan, index: Plan
) -> Plan:
    fields = {"src": src, "val": val, "index": index, "width": Divisor(node.shape[-1])}
    return Plan(SOURCE, "Fill", src, val, index, **fields).giving(node.dtype, node.size)
