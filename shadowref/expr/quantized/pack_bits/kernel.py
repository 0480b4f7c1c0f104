"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.quantized.pack_bits.reference import PackBitsExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: PackBitsExp, codes: Plan) -> Plan:
    return Plan(SOURCE, "PackBits", codes, codes=codes).giving(node.dtype, node.size)
