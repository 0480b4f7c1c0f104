"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, remapped, source_beside
from shadowref.backends.cuda.staging import PACK_BYTES
from shadowref.backends.cuda.structs import Struct
from shadowref.expr.layout.broadcast_scalar.reference import BroadcastScalarExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: BroadcastScalarExp, src: Plan) -> Plan:
    formula = Struct(SOURCE, "BroadcastScalar", only=0)
    return remapped(formula, src, node.size, repeated=PACK_BYTES)
