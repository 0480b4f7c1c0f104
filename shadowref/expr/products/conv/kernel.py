"""Launches kernel.cu's plain loop, or its tiled product."""

import math
from typing import NamedTuple

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.parts import count_parts, launch_in_parts, parts_of
from shadowref.backends.cuda.plans import Plan, or_constant, source_beside, sum_dtype
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.backends.cuda.tiling import tiling_of
from shadowref.core.dtypes import accumulator
from shadowref.expr.products.conv.reference import ConvExp, Filtered

SOURCE = source_beside(__file__)
#: With fewer in a group, the plain loop does less work than a tile of the product.
FEW_FILTERS = 4
#: The plain loop waits for two loads at each term, so its parts may be shorter.
_SLOWER = 4


class Phases(NamedTuple):
    """How many there are over all axes, and the most windows and taps of one."""

    number: int
    windows: int
    taps: int


def launch(
    gpu: Gpu, node: ConvExp, out: Output, src: Plan, weight: Plan, bias: Plan | None
) -> None:
    filters, channels, *sizes = node.weight.shape
    taps, area = math.prod(sizes), math.prod(w.number for w in node.windows)
    steps = channels * taps, taps
    stored = filters_of(weight, node.groups, filters // node.groups, channels, steps)
    windows, sink = layers.volume(node.windows), biased(node, out.sink(node), bias)
    convolve(gpu, node, (src, stored, windows), Phases(1, area, taps), sink)


def filters_of(
    weight: Plan, groups: int, filters: int, channels: int, steps: tuple[int, int]
) -> Struct:
    """Describe each group's filters. ``steps`` lead to the next one, and channel."""
    return Struct(
        SOURCE,
        "Filters",
        weight,
        weight=weight,
        channels=channels,
        count=Divisor(filters),
        groups=Divisor(groups),
        group_step=weight.size // groups,
        filter_step=steps[0],
        channel_step=steps[1],
    )


def biased(node: Filtered, out: Plan, bias: Plan | None) -> Struct:
    """Return what adds the bias to a sum, on its way to ``out``."""
    channels, *extents = node.shape[-1 - len(node.windows) :]
    shift = or_constant(bias, 0, node)
    fields = {"area": Divisor(math.prod(extents)), "channels": Divisor(channels)}
    return Struct(SOURCE, "Biased", out, shift, out=out, bias=shift, **fields)


def convolve(
    gpu: Gpu,
    node: Filtered,
    operands: tuple[Plan, Struct, Struct],
    phases: Phases,
    out: Struct,
) -> None:
    """Launch the kernel that suits the source, the filters and the windows."""
    src, filters, windows = operands
    fields = {"src": src, "filters": filters, "windows": windows}
    types = src, filters.fields["weight"], windows
    rows, terms = (
        filters.fields["count"].value,
        filters.fields["channels"] * phases.taps,
    )
    if rows < FEW_FILTERS:
        parts = count_parts(node.size / BLOCK, _SLOWER * terms, _SLOWER * phases.taps)
        total = sum_dtype(node.dtype, terms / parts + parts - 1)
        sink = parts_of(gpu, total, out, node.size, parts)
        cuts = {"size": Divisor(node.size), "parts": Divisor(parts)}
        kernel = Struct(
            SOURCE, "Direct", total, *types, sink, **fields, sink=sink, **cuts
        )
        launch_in_parts(gpu, kernel, node.size * parts, [sink])
        return
    images = math.prod(node.shape[: -1 - len(node.windows)])
    total, stack = accumulator(node.dtype), node.groups * phases.number
    tiling = tiling_of(total, stack, rows, terms, images * phases.windows)
    sink = parts_of(gpu, total, out, node.size, tiling.fields["parts"].value)
    kernel = Struct(
        SOURCE, "Convolve", *types, sink, tiling, **fields, sink=sink, tiling=tiling
    )
    launch_in_parts(gpu, kernel, tiling.fields["tasks"] * BLOCK, [sink])
