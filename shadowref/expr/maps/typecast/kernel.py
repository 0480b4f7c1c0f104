"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.core import DType
from shadowref.expr.maps.typecast.reference import TypecastExp

SOURCE = source_beside(__file__)


def cast(src: Plan, dtype: DType) -> Plan:
    """Return the plan of the same values in ``dtype``."""
    if src.dtype == dtype:
        return src
    return Plan(SOURCE, "Typecast", dtype, src, src=src).element_wise(dtype, src)


def plan(gpu: Gpu, node: TypecastExp, src: Plan) -> Plan:
    return cast(src, node.dtype)
