"""Most pools go through ``pooling_layer_grad``, two axes at a time.

That takes no dilation, and no window without data. For such pools we find where each
window's maximum lies, its *winner*, and add the window's gradient there.
"""

import math
from collections.abc import Sequence

import numpy as np

from shadowref.autodiff.adjoints import wide
from shadowref.core import Exp, Windows, ops
from shadowref.core.building import full
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import accumulator
from shadowref.expr.indexing.range.reference import range as arange
from shadowref.expr.indexing.take_along_axis.reference import take_along_axis
from shadowref.expr.indexing.take_grad.reference import take_grad
from shadowref.expr.layout.pad_axes.reference import pad_axes
from shadowref.expr.windows.extreme_grad.reference import ExtremeGradExp
from shadowref.expr.windows.extreme_grad.taps import taps_of
from shadowref.expr.windows.pooling_layer.info import (
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
)
from shadowref.expr.windows.pooling_layer.reference import pooling_layer
from shadowref.expr.windows.pooling_layer_grad.reference import pooling_layer_grad


def formula(node: ExtremeGradExp) -> Exp:
    src, grad = node.src, wide(node.grad)
    if not (src.size and grad.size):
        result = full(node.shape, 0, node.dtype)
    elif node.shared:
        tied, count = ties(node)
        result = ops.where(tied, grad / count, 0)
    elif all(w.dilation == 1 and w.before < w.size for w in node.windows):
        result = _by_pairs_of_axes(wide(src), grad, node.windows)
    else:
        places, has_data = winners(node)
        shares = ops.where(has_data, grad.reshape(places.shape), 0)
        result = take_grad(places, shares, src.size).reshape(node.shape)
    return in_dtype(result, node.dtype)


def ties(node: ExtremeGradExp) -> tuple[Exp, Exp]:
    """Mark the greatest elements along whole axes, and count them."""
    axes = [axis for axis, n in enumerate(node.shape) if n != node.grad.shape[axis]]
    tied = (node.src == node.src.max(axes, keepdims=True)) | ops.isnan(node.src)
    return tied, tied.astype(accumulator(node.dtype)).sum(axes, keepdims=True)


def winners(node: ExtremeGradExp) -> tuple[Exp, Exp]:
    """Return the flat position of each window's winner, and whether it has one."""
    taps, plane = taps_of(node.windows), math.prod(w.extent for w in node.windows)
    best = taps.of(node.src, plane).argmax(2, keepdims=True)
    starts = arange(0, node.size, plane, dtype=np.int64)[:, None]
    within_plane = take_along_axis(taps.places[None], best, 2)[..., 0]
    return starts + within_plane, taps.inside.any(1)


def _by_pairs_of_axes(src: Exp, grad: Exp, windows: Sequence[Windows]) -> Exp:
    """A volume's first maximum is the first one of the first plane that has it."""
    if len(windows) == 1:
        row = [Windows.single(1), *windows]
        return _by_pairs_of_axes(src[..., None, :], grad[..., None, :], row)[..., 0, :]
    *outer, down, across = (along.clamped() for along in windows)
    info = _as_layer(down, across)
    peaks = pooling_layer(src, info)
    # Windows that start past the data are dropped, and missing ones hand back 0.
    grad = grad[..., : peaks.shape[-2], : peaks.shape[-1]]
    missing = [(0, 0)] * (grad.ndim - 2)
    missing += [(0, peaks.shape[axis] - grad.shape[axis]) for axis in (-2, -1)]
    grad = pad_axes(grad, missing) if any(map(any, missing)) else grad
    if outer:
        area = math.prod(peaks.shape[-2:])
        planes, grad = (e.reshape(*e.shape[:-2], area) for e in (peaks, grad))
        grad = _by_pairs_of_axes(planes, grad, [*outer, Windows.single(area)])
        grad = grad.reshape(peaks.shape)
    return pooling_layer_grad(src, grad, info)


def _as_layer(down: Windows, across: Windows) -> PoolingLayerInfo:
    pad_y, pad_x = (
        (w.before, max(w._replace(number=w.live).after, 0)) for w in (down, across)
    )
    steps = PadStrideInfo(across.stride, down.stride, pad_x, pad_y)
    return PoolingLayerInfo(PoolingType.MAX, (down.size, across.size), steps)
