"""Cases and error bound for ``conv_transpose``."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds import taps
from shadowref.casekit.bounds.bounded import Array, Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound, expected
from shadowref.casekit.conventions import OVERWRITES
from shadowref.casekit.drawing import common, filters, spatial
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import gradient_slips
from shadowref.casekit.specs import Arguments, Convention, spec
from shadowref.core import Call, Exp, Windows, ops
from shadowref.core.building import full
from shadowref.core.spatial import per_axis
from shadowref.expr.products.conv.cases import SLIPS, filtered
from shadowref.expr.products.conv_transpose.reference import (
    ConvTransposeExp,
    conv_transpose,
)

#: Trying an overwriting kernel takes a convolution for each tap.
_MOST_TAPS = 64


@spec(
    conv_transpose,
    "src",
    "weight",
    "bias",
    conventions=SLIPS,
    settings=("pads",),
    least={"stride": 1, "padding": 0, "dilation": 1},
    extents=("C", "F"),
    common=common.combined(
        common.table(
            "ksize stride padding output_padding",
            *((2, 2, 0, 0), (4, 2, 1, 0), (3, 2, 1, 1), (3, 1, 1, 0), (1, 1, 0, 0)),
        ),
        common.table("C F groups side", (32, 16, 1, 8), (16, 16, 16, 7)),
        [{"ndim": 4, "dilation": 1}],
    ),
)
def draw_conv_transpose(d: Drawer) -> Arguments:
    src, groups, count, axes = drawn = filters.channels(d, transposed=True)
    pin = d.pinned("output_padding")
    pinned = (
        [None] * len(axes)
        if pin is None
        else per_axis(Call("pin"), "output_padding", pin, len(axes), 0)
    )
    each = zip(axes, src.shape[-len(axes) :], pinned, strict=True)
    extra = tuple(_fit(d, *one) for one in each)
    shape = (src.shape[-1 - len(axes)], count // groups, *(axis.size for axis in axes))
    windows = spatial.window_arguments(d, axes) | {"output_padding": extra}
    return filters.operands(d, drawn, shape) | windows | {"groups": groups}


def _fit(d: Drawer, axis: spatial.Axis, extent: int, extra: int | None) -> int:
    """Draw what is not pinned of one axis, and return its ``output_padding``."""
    is_short_of_work = d.reads_left < 2
    axis.size = axis.size or d.choice(
        (1, 2, 3) if is_short_of_work else (1, 2, 3, 3, 4, 4, 5)
    )
    strides = (1, 1, 2) if is_short_of_work else (1, 2, 2, 2, 3, 4)
    axis.stride = axis.stride or (extra or 0) + d.choice(strides)
    axis.dilation = axis.dilation or d.choice((1, 1, 1, 2, 3)[: 5 - is_short_of_work])
    if extra is None:
        extra = d.integer(0, max(axis.stride, axis.dilation) - 1)
    whole = (extent - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1 + extra
    if axis.pads is None:
        before, after = (d.integer(0, min(axis.size, (whole - 1) // 2)) for _ in "ab")
        axis.pads = before, after if spatial.has_any_padding(d) else before
    d.require(whole > sum(axis.pads), "the padding leaves no output")
    d.reads_left /= axis.size * whole / extent
    return extra


def _table(along: Windows) -> Array:
    """Turn the table of a convolution around: which window has a tap at each output."""
    forward = taps.table_of(along)
    tap, window = np.nonzero(forward >= 0)
    table = np.full((along.size, along.extent), -1)
    table[tap, forward[tap, window]] = window
    return table


@bound(ConvTransposeExp)
def bound_conv_transpose(node: ConvTransposeExp, known: Known) -> Bounded:
    channels, count, *sizes = node.weight.shape
    groups, each, area = node.groups, channels // node.groups, math.prod(sizes)

    def by_filter(array: Array) -> Array:
        exchanged = array.reshape(groups, each, count, area).swapaxes(1, 2)
        return exchanged.reshape(groups, count, each * area)

    weights = moved(known[node.weight], by_filter)
    return filtered(node, known, weights, list(map(_table, node.windows)))


@gradient_slips.register
def stamps_that_overwrite(node: ConvTransposeExp) -> Iterator[Convention]:
    """Yield what it gives if each tap's stamps replace those of the taps before."""
    taps, shape = math.prod(node.weight.shape[2:]), node.weight.shape[2:]

    def in_turn(order: range) -> Exp:
        result = full(node.shape, 0, node.dtype)
        for tap in order:
            only = (np.arange(taps) == tap).reshape(shape)
            stamps = node._over(node.src, ops.where(only, node.weight, 0))
            ones = full(node.src.shape, 1, node.dtype)
            reach = node._over(
                ones, ops.where(only, full(node.weight.shape, 1, node.dtype), 0)
            )
            result = ops.where(expected(reach).value != 0, stamps, result)
        return result

    if node.bias is None and 1 < taps <= _MOST_TAPS:
        yield OVERWRITES, partial(in_turn, range(taps))
        yield OVERWRITES, partial(in_turn, range(taps)[::-1])
