"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, strides_formula
from shadowref.expr.layout.transpose_indices.reference import TransposeIndicesExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: TransposeIndicesExp, src: Plan) -> Plan:
    formula = strides_formula(node.src_shape, node.src_in_dst_stride)
    fields = {"src": src, "formula": formula, "limit": node._limit}
    result = Plan(SOURCE, "TransposeIndices", src, formula, **fields)
    return result.giving(node.dtype, node.size)
