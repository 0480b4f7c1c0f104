"""Folding windows over several axes, one axis at a time.

A maximum or a sum can be taken down the columns first and along the rows afterwards.
For k x k windows that is 2k steps per output and not k * k.
"""
from libc.stdint cimport INT64_MAX

from functools import partial, reduce
from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.join import join
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.remap import stretched, view_of
from shadowref.backends.cpu.plans.save import in_row_order
from shadowref.backends.cpu.plans.slide import slide, widened
from shadowref.backends.cpu.plans.view import constant, table
from shadowref.core import Windows, ops


def pool(src, reducer, windows):
    """Fold the windows of the last axes. The result may be in a wider dtype."""
    terms = sum([min(along.size, along.extent) for along in windows])
    src = widened(in_row_order(src, sizes.tile()), reducer, terms)
    extents, axes = [along.extent for along in windows], range(len(windows))
    if src.size // extents[0] * windows[0].number > INT64_MAX:  # too many to number
        axes = reversed(axes)
    for axis in axes:
        src = fold_axis(src, reducer, windows[axis], prod(extents[axis + 1:]))
        extents[axis] = windows[axis].number
    return src


def fold_axis(src, reducer, along, inner):
    """Fold the windows of the middle axis of ``(outer, along.extent, inner)``."""
    outer = src.size // (along.extent * inner)
    if along == Windows.single(along.extent):
        return src
    if along.dilation > 1 and along.size > 1:
        return fold_dilated(src, reducer, along, outer, inner)
    if along.tile_exactly and inner > 1 and along.extent * inner < sizes.block:
        # Small planes make short loops, so see them as one tall plane.
        along = along.repeated(outer)
    return slide(src, reducer, along._replace(dilation=1), inner)


def fold_dilated(src, reducer, along, outer, inner):
    """Pad with the identity, view each window's taps as an axis, and fold that axis."""
    after = max(along.after, 0)
    left, right = [
        constant(reducer.identity(src.dtype), src.dtype, outer * count * inner)
        for count in (along.before, after)
    ]
    shape = outer, along.before + along.extent + after, inner
    padded = view_of(join([left, src, right], outer), shape)
    plane, row, column = padded.strides
    taps = padded.restride(
        (outer, along.size, along.number, inner),
        (plane, along.dilation * row, along.stride * row, column),
    )
    return reduce_axis(taps, reducer, outer, along.size, along.number * inner)


def divisors(counts, shape, dtype):
    """Multiply the windows' counts, which are given for each of the last axes."""
    parts, same = [], 1
    for later, along in enumerate(reversed(counts)):
        if along.min() == along.max():
            same *= int(along[0])
        else:
            column = table(along.astype(dtype))
            parts.append(stretched(column, (len(along), *[1] * later), shape))
    if not parts or same != 1:
        parts.append(constant(np.float64(same), dtype, prod(shape)))
    return reduce(partial(apply, ops.mul), parts)


def means(sums, counts, node):
    """Divide each window's sum by its count."""
    each = divisors(counts, node.shape, sums.dtype)
    return cast(apply(ops.div, sums, each), node.dtype)
