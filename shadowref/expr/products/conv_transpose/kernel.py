"""Launches conv's kernels, with kernel.cu's axes and the filters transposed."""

import math

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, source_beside, strided
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import Windows
from shadowref.core.indices import row_major_strides
from shadowref.expr.products.conv.kernel import convolve
from shadowref.expr.products.conv_transpose.reference import ConvTransposeExp

SOURCE = source_beside(__file__)


def _stamped(along: Windows) -> Struct:
    return Struct(
        SOURCE,
        "Stamped",
        extent=along.number,
        number=Divisor(along.extent),
        size=Divisor(along.size),
        stride=Divisor(along.stride),
        dilation=along.dilation,
        before=along.before,
        reach=layers.reach(along),
    )


def launch(
    gpu: Gpu,
    node: ConvTransposeExp,
    out: Output,
    src: Plan,
    weight: Plan,
    bias: Plan | None,
) -> None:
    channels, filters, *sizes = node.weight.shape
    per_group, taps = channels // node.groups, math.prod(sizes)
    by_group, by_channel, by_filter, _ = row_major_strides(
        (node.groups, per_group, filters, taps)
    )
    transposed = strided(
        weight,
        (node.groups, filters, per_group, taps),
        (by_group, by_filter, by_channel, 1),
    )
    sink = out.sink(node)
    convolve(
        gpu, node, layers.volume(node.windows, _stamped), sink, (src, transposed, bias)
    )
