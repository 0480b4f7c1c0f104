"""Binds the values that kernel.cu's plan needs."""

import math

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor, number
from shadowref.expr.layout.pad_axes.reference import PadAxesExp

SOURCE = source_beside(__file__)


def plan(gpu: Gpu, node: PadAxesExp, src: Plan) -> Plan:
    for axis in reversed(range(node.ndim)):
        if any(node.widths[axis]):
            src = _padded(node, src, axis)
    return src


def _padded(node: PadAxesExp, src: Plan, axis: int) -> Plan:
    """Pad one axis, after those that follow it."""
    extent, before = node.src.shape[axis], node.widths[axis][0]
    period = max(extent if node.mode == "wrap" else 2 * (extent - 1), 1)
    return Plan(
        SOURCE,
        "PadAxis",
        f"Border::{node.mode}",  # which is one of four words
        src,
        src=src,
        value=number(node.value, node.dtype),
        extent=extent,
        before=before,
        phase=-before % period,
        inner=Divisor(math.prod(node.shape[axis + 1 :])),
        padded=Divisor(node.shape[axis]),
        period=Divisor(period),
    ).giving(node.dtype, math.prod(node.src.shape[:axis] + node.shape[axis:]))
