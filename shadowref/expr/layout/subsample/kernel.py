"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, strided
from shadowref.core.indices import row_major_strides
from shadowref.expr.layout.subsample.reference import SubsampleExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: SubsampleExp, src: Plan) -> Plan:
    pairs = zip(row_major_strides(node.src.shape), node.steps, strict=True)
    strides = [stride * step for stride, step in pairs]
    return strided(src, node.shape, strides, 0, (SOURCE, "Subsample"))
