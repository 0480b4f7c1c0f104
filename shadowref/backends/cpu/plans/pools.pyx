"""Folding dilated windows over several axes, one axis at a time."""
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
from shadowref.core import ops


def fold_dilated(src, reducer, along, outer, inner):
    """Pad with the identity, view each window's taps as an axis, and fold that axis."""
    reach = (along.number - 1) * along.stride + along.span
    after = max(reach - along.before - along.extent, 0)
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


def fold_windows(src, reducer, windows):
    """Fold the windows of the last axes. The result may be in a wider dtype."""
    terms = sum([min(along.size, along.extent) for along in windows])
    src = widened(in_row_order(src, sizes.tile()), reducer, terms)
    for axis, along in enumerate(windows):
        inner = prod([later.extent for later in windows[axis + 1:]])
        if along.dilation == 1 or along.size == 1:
            src = slide(src, reducer, along._replace(dilation=1), inner)
        else:
            outer = src.size // (along.extent * inner)
            src = fold_dilated(src, reducer, along, outer, inner)
    return src


def means(sums, counts, node):
    """Divide by the product of the windows' counts, given for each of the last axes."""
    divisor, same = None, 1
    for later, along in enumerate(reversed(counts)):
        if along.min() == along.max():
            same *= int(along[0])
            continue
        shape = (len(along), *[1] * later)
        part = stretched(table(along.astype(sums.dtype)), shape, node.shape)
        divisor = part if divisor is None else apply(ops.mul, divisor, part)
    if divisor is None or same != 1:
        part = constant(np.float64(same), sums.dtype, sums.size)
        divisor = part if divisor is None else apply(ops.mul, divisor, part)
    return cast(apply(ops.div, sums, divisor), node.dtype)
