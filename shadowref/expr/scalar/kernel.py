"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Number, number
from shadowref.core import Exp, Scalar
from shadowref.expr.scalar.reference import ScalarExp

SOURCE = source_beside(__file__)


def constant(value: Scalar | Number, size: int) -> Plan:
    """Return the plan of ``size`` elements that are all equal."""
    result = Plan(SOURCE, "Scalar", value.dtype, value=value).giving(value.dtype, size)
    result.is_small = True
    return result


def unread(plan: Plan) -> Plan:
    """Return a stand-in for an operand whose elements make no difference."""
    return constant(plan.dtype.type(0), plan.size)


def plan(gpu: Gpu, node: ScalarExp) -> Plan:
    return constant(number(node.scalar, node.dtype), 1)


def or_constant(plan: Plan | None, value: int, node: Exp) -> Plan:
    """Return an optional operand's plan, or if it is absent a stand-in."""
    return constant(node.dtype.type(value), 1) if plan is None else plan
