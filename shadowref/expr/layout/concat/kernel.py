"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor
from shadowref.expr.layout.concat.reference import ConcatExp
from shadowref.expr.maps.typecast.kernel import cast

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: ConcatExp, lhs: Plan, rhs: Plan) -> Plan:
    rows = math.prod(node.shape[: node.axis])
    return side_by_side(cast(lhs, node.dtype), cast(rhs, node.dtype), rows)


def side_by_side(lhs: Plan, rhs: Plan, rows: int) -> Plan:
    """Join two plans of one dtype, each seen as a matrix of ``rows`` rows."""
    size = lhs.size + rhs.size
    return Plan(
        SOURCE,
        "Concat",
        lhs,
        rhs,
        lhs=lhs,
        rhs=rhs,
        width=Divisor(size // rows),
        seam=lhs.size // rows,
    ).giving(lhs.dtype, size)
