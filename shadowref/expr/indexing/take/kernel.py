"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.indexing.take.reference import TakeExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: TakeExp, index: Plan, src: Plan) -> Plan:
    width = node.size // index.size
    formula = Struct(SOURCE, "Take", index, index=index, width=Divisor(width))
    return remapped(formula, src, node.size, in_order=width)
