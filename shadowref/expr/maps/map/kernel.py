"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, constant, source_beside
from shadowref.backends.cuda.structs import number
from shadowref.core import DType, ops
from shadowref.expr.layout.broadcast_with_axis.kernel import stretched
from shadowref.expr.maps.map.reference import MapExp
from shadowref.expr.maps.scalar.reference import ScalarExp
from shadowref.expr.maps.typecast.kernel import cast

SOURCE = source_beside(__file__)
_STRUCTS = {1: "UnaryMap", 2: "BinaryMap", 3: "TernaryMap"}


def apply(op: ops.Primitive, dtype: DType, *operands: Plan) -> Plan:
    """Return the plan of a primitive op. Its operands are cast and stretched."""
    if op is ops.identity or op is ops.right:
        return operands[-1]
    # Only a built-in op's name gets here, so no user's text reaches the source.
    parameters = (f"op::{op.name}", dtype, *operands)
    fields = dict(zip("abc", operands, strict=False))
    result = Plan(SOURCE, _STRUCTS[len(operands)], *parameters, **fields)
    return result.element_wise(dtype, *operands)


def plan(gpu: Gpu, node: MapExp, *operands: Plan) -> Plan:
    ready = []
    for operand, source, dtype in zip(
        operands, node._operands, node._casts, strict=True
    ):
        if isinstance(source, ScalarExp):  # the same at every index already
            ready.append(
                cast(constant(number(source.scalar, source.dtype), node.size), dtype)
            )
        else:
            ready.append(stretched(cast(operand, dtype), source.shape, node.shape))
    return apply(node._step, node.dtype, *ready)
