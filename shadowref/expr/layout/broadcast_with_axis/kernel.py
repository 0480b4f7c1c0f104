"""Binds the values that kernel.cu's plan needs."""

from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, source_beside, strided
from shadowref.core import Shape
from shadowref.core.indices import row_major_strides
from shadowref.expr.layout.broadcast_with_axis.reference import (
    BroadcastWithAxisExp,
    BroadcastWithMultiAxesExp,
)

SOURCE = source_beside(__file__)


def _stretch(src: Plan, shape: Shape, new_shape: Shape) -> Plan:
    shape = (1,) * (len(new_shape) - len(shape)) + shape
    strides = [
        s if n > 1 else 0 for n, s in zip(shape, row_major_strides(shape), strict=True)
    ]
    return strided(src, new_shape, strides, 0, (SOURCE, "Stretch"))


def stretched(src: Plan, shape: Shape, new_shape: Shape) -> Plan:
    """Broadcast a plan from ``shape`` to ``new_shape``, as NumPy would."""
    return src if shape == new_shape else _stretch(src, shape, new_shape)


def plan(
    gpu: Gpu, node: BroadcastWithAxisExp | BroadcastWithMultiAxesExp, src: Plan
) -> Plan:
    return _stretch(src, node._narrow, node.shape)
