"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, constant, source_beside
from shadowref.expr.maps.complex.reference import ComplexExp
from shadowref.expr.maps.typecast.kernel import cast

SOURCE = source_beside(__file__)


def _numbers(gpu: Gpu, src: Plan, parts: int) -> Plan:
    if parts == 2:
        src = gpu.to_read_twice(src)
    numbers = Plan(SOURCE, "Numbers", src, parts, src=src)
    return numbers.giving(src.dtype, src.size, twice=parts == 2)


def plan(gpu: Gpu, node: ComplexExp, *operands: Plan) -> Plan:
    pairs = zip(operands, node._operand_parts, strict=True)
    lhs, *rest = [_numbers(gpu, cast(src, node.dtype), parts) for src, parts in pairs]
    rhs = rest[0] if rest else _numbers(gpu, constant(node.dtype.type(0), 1), 1)
    parameters = f"formula::{node.function}", node.dtype, node._result_parts, lhs, rhs
    result = Plan(SOURCE, "ComplexMap", *parameters, lhs=lhs, rhs=rhs)
    return result.giving(node.dtype, node.size)
