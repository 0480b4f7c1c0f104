"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.quantized.unpack_bits.reference import UnpackBitsExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: UnpackBitsExp, src: Plan) -> Plan:
    unpacked = Plan(SOURCE, "UnpackBits", node.dtype, src, src=src)
    return unpacked.giving(node.dtype, node.size)
