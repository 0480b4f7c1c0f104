"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.expr.layout.reshape.reference import ReshapeExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: ReshapeExp, src: Plan) -> Plan:
    result = Plan(SOURCE, "Reshape", src, src=src).element_wise(node.dtype, src)
    if (memory := src.memory) and memory.is_dense:
        result.memory = DeviceArray.dense(
            memory.address, node.shape, node.dtype, memory.owner
        )
    return result
