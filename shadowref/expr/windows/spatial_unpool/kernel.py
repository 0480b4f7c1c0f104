"""Binds the values that kernel.cu's plan needs."""

from pathlib import Path

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, unread
from shadowref.backends.cuda.structs import Struct
from shadowref.backends.cuda.windows import SPREAD, spread
from shadowref.core import Reducer, Windows
from shadowref.core.reducers import SUM
from shadowref.expr.windows.spatial_unpool.reference import UnPoolingExp

SOURCE = source_beside(__file__)


def unpooled(
    named: tuple[Path, str],
    reducer: Reducer,
    down: Windows,
    across: Windows,
    operands: tuple[Plan, Plan, Plan],
) -> Plan:
    """Return the gradient of a pool, from its source, its result and their gradient."""
    src, pooled, grad = operands
    if reducer is SUM:
        operands = unread(src), unread(pooled), grad
    rule = Struct(SPREAD, "ToAll" if reducer is SUM else "ToEqual")
    return spread(named, rule, down, across, operands)


def plan(gpu: Gpu, node: UnPoolingExp, src: Plan, pooled: Plan, grad: Plan) -> Plan:
    down, across = node._windows()
    return unpooled((SOURCE, "UnPool"), node.reducer, down, across, (src, pooled, grad))
