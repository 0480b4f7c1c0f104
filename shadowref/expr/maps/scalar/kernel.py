"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, constant, source_beside
from shadowref.backends.cuda.structs import number
from shadowref.expr.maps.scalar.reference import ScalarExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: ScalarExp) -> Plan:
    return constant(number(node.scalar, node.dtype), 1, (SOURCE, "Scalar"))
