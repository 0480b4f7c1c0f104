"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.layout.broadcast.reference import Broadcast1DExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: Broadcast1DExp, src: Plan) -> Plan:
    trailing = math.prod(node.shape[node.dimcast + 1 :])
    formula = Struct(
        SOURCE, "Broadcast1D", length=Divisor(src.size), trailing=Divisor(trailing)
    )
    in_order = src.size if trailing == 1 else 1
    return remapped(formula, src, node.size, in_order=in_order, repeated=trailing)
