"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.indexing.one_hot.reference import OneHotEncodeExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: OneHotEncodeExp, index: Plan) -> Plan:
    fields = {"index": index, "num_choices": Divisor(node.num_choices)}
    return Plan(SOURCE, "OneHot", node.dtype, index, **fields).giving(
        node.dtype, node.size
    )
