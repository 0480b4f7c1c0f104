"""Launches conv's kernels, with kernel.cu's axes."""

import math

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import Windows
from shadowref.expr.products.conv.kernel import Phases, biased, convolve, filters_of
from shadowref.expr.products.conv_transpose.reference import ConvTransposeExp

SOURCE = source_beside(__file__)


def _stamped(along: Windows) -> Struct:
    common = math.gcd(along.stride, along.dilation)
    period = along.stride // common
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
        phases=Divisor(min(along.stride, along.extent)),
        windows=Divisor(-(-along.extent // along.stride)),
        few=Divisor(along.size // period),
        many=Divisor(-(-along.size // period)),
        common=Divisor(common),
        period=period,
        inverse=pow(along.dilation // common, -1, period),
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
    steps = math.prod(sizes), filters * math.prod(sizes)
    stored = filters_of(weight, node.groups, filters, channels // node.groups, steps)
    windows = layers.volume(node.windows, _stamped)
    phases = Phases(
        *(
            math.prod(axis.fields[name].value for axis in windows.fields.values())
            for name in ("phases", "windows", "many")
        )
    )
    sink = biased(node, out.sink(node), bias)
    convolve(gpu, node, (src, stored, windows), phases, sink)
