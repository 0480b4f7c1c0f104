"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.maps.random.reference import RandomBitsExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: RandomBitsExp, seed: Plan) -> Plan:
    return Plan(SOURCE, "RandomBits", seed, seed=seed).giving(node.dtype, node.size)
