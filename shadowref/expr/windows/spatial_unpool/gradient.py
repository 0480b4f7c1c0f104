"""A window gets the sum over the elements that it handed its gradient to."""

import math
from collections.abc import Sequence

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp, Windows, ops
from shadowref.core.reducers import SUM
from shadowref.expr.windows.extreme_grad.taps import taps_of
from shadowref.expr.windows.spatial_pool.reference import pool
from shadowref.expr.windows.spatial_unpool.reference import UnPoolingExp


def vjp(node: UnPoolingExp, grad: Exp) -> Gradients:
    if not node.data_pooled.size:
        return [None] * 3
    if node.reducer is not SUM:
        return [
            None,
            None,
            sum_over_ties(grad, node.data_src, node.data_pooled, node._windows()),
        ]
    size, stride = (node.ksize_y, node.ksize_x), (node.kstride_y, node.kstride_x)
    *_, height, width = node.data_pooled.shape
    return [None, None, pool(grad, SUM, size, stride, pshape=(height, width))]


def sum_over_ties(grad: Exp, src: Exp, pooled: Exp, windows: Sequence[Windows]) -> Exp:
    """Add up ``grad`` in each window, where ``src`` equals the window's value."""
    taps, plane = taps_of(windows), math.prod(along.extent for along in windows)
    under = taps.of(src, plane)
    tied = taps.inside & (under == pooled.reshape(*under.shape[:2], 1))
    return ops.where(tied, taps.of(grad, plane), 0).sum(2).reshape(pooled.shape)
