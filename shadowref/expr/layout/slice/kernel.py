"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, strided
from shadowref.core.indices import ravel, row_major_strides
from shadowref.expr.layout.slice.reference import SliceExExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: SliceExExp, src: Plan) -> Plan:
    strides, corner = (
        row_major_strides(node.src_shape),
        ravel(node.begin, node.src_shape),
    )
    result = strided(src, node.shape, strides, corner, (SOURCE, "Slice"))
    result.memory = src.memory and src.memory[(*map(slice, node.begin, node.end), ...)]
    return result
