"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.layout.mirror.reference import MirroringExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: MirroringExp, src: Plan) -> Plan:
    formula = Struct(SOURCE, "Mirror", width=Divisor(node.shape[-1]))
    return remapped(formula, src, node.size)
