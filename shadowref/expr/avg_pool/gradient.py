"""A window hands its gradient, over its count, to each of its elements."""

import math
from collections.abc import Sequence

from shadowref.autodiff.adjoints import Gradients, full, wide
from shadowref.core import Exp, Windows, ops
from shadowref.expr.avg_pool.reference import AvgPoolExp
from shadowref.expr.broadcast_with_axis.reference import broadcast_to
from shadowref.expr.conv.gradient import stamped
from shadowref.expr.extreme_grad.taps import taps_of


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
    """Add each window's element onto all that it covers: a filter of ones, transposed."""
    outer = grad.shape[: -len(windows)]
    shape = (*outer, *(along.extent for along in windows))
    if all(along.tile_exactly and along.dilation == 1 for along in windows):
        split = [n for along in windows for n in (along.number, along.size)]
        spaced = grad.reshape(*outer, *[n for w in windows for n in (w.number, 1)])
        return broadcast_to(spaced, (*outer, *split)).reshape(shape)
    ones = full((1, 1, *(along.size for along in windows)), 1, grad.dtype)
    planes = grad.reshape(-1, 1, *grad.shape[len(outer) :])
    return stamped(planes, ones, windows, groups=1).reshape(shape)
