"""A window hands its gradient, over its count, to each of its elements."""

import math
from collections.abc import Sequence

from shadowref.autodiff.adjoints import Gradients, wide
from shadowref.core import Exp, Windows, ops
from shadowref.core.building import full
from shadowref.core.reducers import SUM
from shadowref.expr.products.conv_transpose.reference import stamped
from shadowref.expr.windows.avg_pool.reference import AvgPoolExp
from shadowref.expr.windows.extreme_grad.taps import taps_of
from shadowref.expr.windows.spatial_unpool.reference import unpool


def vjp(node: AvgPoolExp, grad: Exp) -> Gradients:
    shares = wide(grad)
    counts = [
        taps_of([along]).inside.astype(shares.dtype).sum(1)[(..., *[None] * later)]
        for later, along in enumerate(reversed(node._counted()))
        if along.before or along.after > 0
    ]
    whole = [
        along.size for along in node._counted() if not along.before and along.after <= 0
    ]
    divisor = math.prod(counts, start=math.prod(whole))
    return [
        spread(shares / (ops.maximum(divisor, 1) if counts else divisor), node.windows)
    ]


def spread(grad: Exp, windows: Sequence[Windows]) -> Exp:
    """Add each window's element to all it covers: ``unpool``, by pairs of axes."""
    if any(along.dilation > 1 for along in windows):
        return spread_by_filter(grad, windows)
    if len(windows) == 1:
        return spread(grad[..., None, :], [Windows.single(1), *windows])[..., 0, :]
    *outer, down, across = (along.clamped() for along in windows)
    if outer:
        area = down.number * across.number
        planes = spread(
            grad.reshape(*grad.shape[:-2], area), [*outer, Windows.single(area)]
        )
        grad = planes.reshape(*planes.shape[:-1], down.number, across.number)
    padded = [w.before + w.extent + max(w.after, 0) for w in (down, across)]
    src, pooled = (
        full(shape, 0, grad.dtype)
        for shape in ((*grad.shape[:-2], *padded), grad.shape)
    )
    whole = unpool(
        src, pooled, grad, SUM, (down.size, across.size), (down.stride, across.stride)
    )
    return whole[(..., *(slice(w.before, w.before + w.extent) for w in (down, across)))]


def spread_by_filter(grad: Exp, windows: Sequence[Windows]) -> Exp:
    """Do the same with dilation too, as the transpose of a filter of ones."""
    outer = grad.shape[: -len(windows)]
    ones = full((1, 1, *(along.size for along in windows)), 1, grad.dtype)
    planes = stamped(grad.reshape(-1, 1, *grad.shape[len(outer) :]), ones, windows, 1)
    return planes.reshape(*outer, *(along.extent for along in windows))
