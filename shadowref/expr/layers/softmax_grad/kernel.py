"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.layers.softmax_grad.reference import SoftmaxGradExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: SoftmaxGradExp, src: Plan, label: Plan) -> Plan:
    fields = {"src": src, "label": label, "classes": Divisor(node.shape[-1])}
    return Plan(SOURCE, "SoftmaxGrad", src, label, **fields).giving(
        node.dtype, node.size
    )
