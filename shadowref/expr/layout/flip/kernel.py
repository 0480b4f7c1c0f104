"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.layout.flip.reference import FlipExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: FlipExp, src: Plan) -> Plan:
    formula = Struct(
        SOURCE, "Flip", length=Divisor(node.stride), trailing=Divisor(node.trailing)
    )
    return remapped(formula, src, node.size, in_order=node.trailing)
