"""A pixel gets the sum over its square of copies."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.expr.windows.spatial_pool.reference import pool
from shadowref.expr.windows.spatial_upsampling_nearest.reference import (
    UpSamplingNearestExp,
)


def vjp(node: UpSamplingNearestExp, grad: Exp) -> Gradients:
    return [pool(grad, "sum", node.scale)]
