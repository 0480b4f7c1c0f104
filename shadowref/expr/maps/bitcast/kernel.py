"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.maps.bitcast.reference import BitcastExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: BitcastExp, src: Plan) -> Plan:
    bitcast = Plan(SOURCE, "Bitcast", node.dtype, src, src=src)
    return bitcast.giving(node.dtype, node.size)
