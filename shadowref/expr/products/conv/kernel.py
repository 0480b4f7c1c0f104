"""Launches the tiled product over kernel.cu's patches, or its direct loop."""

import math

from shadowref.backends.cuda import layers
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import (
    Plan,
    or_constant,
    source_beside,
    strided,
    sum_dtype,
)
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core.dtypes import accumulator
from shadowref.expr.products.conv.reference import ConvExp, Filtered
from shadowref.expr.products.dot.kernel import Product

SOURCE = source_beside(__file__)
#: With fewer in a group, the direct loop does less work than a tile of the product.
_FEW_FILTERS = 4


def launch(
    gpu: Gpu, node: ConvExp, out: Output, src: Plan, weight: Plan, bias: Plan | None
) -> None:
    convolve(
        gpu, node, layers.volume(node.windows), out.sink(node), (src, weight, bias)
    )


def convolve(
    gpu: Gpu,
    node: Filtered,
    windows: Struct,
    out: Plan,
    operands: tuple[Plan, Plan, Plan | None],
) -> None:
    """The weight's plan must have the axes (filters, channels of a group, taps)."""
    src, weight, bias = operands
    spatial = len(node.windows)
    all_filters, area = node.shape[-1 - spatial], math.prod(node.shape[-spatial:])
    images, filters = node.size // (all_filters * area), all_filters // node.groups
    terms, axis = weight.size // all_filters, windows.fields["x"]
    shift = or_constant(bias, 0, node)
    sink = Struct(
        SOURCE,
        "Biased",
        out,
        shift,
        out=out,
        bias=shift,
        area=Divisor(area),
        channels=Divisor(all_filters),
    )
    if filters < _FEW_FILTERS:
        total = sum_dtype(node.dtype, terms)
        kernel = Struct(
            SOURCE,
            "Direct",
            *(total, src, weight, axis, sink),
            src=src,
            weight=weight,
            windows=windows,
            out=sink,
            size=node.size,
            channels=node.src.shape[-1 - spatial] // node.groups,
            filters=Divisor(filters),
            all_filters=Divisor(all_filters),
        )
        gpu.launch(kernel, node.size)
        return
    stack = images * node.groups
    patches = patches_of(src, windows, stack * terms * area)
    for_each_image = strided(weight, (images, weight.size), (0, 1))
    product = Product(for_each_image, patches, (stack, filters, terms, area))
    gpu.launch(*product.tiled(accumulator(node.dtype), sink))


def patches_of(src: Plan, windows: Struct, size: int) -> Plan:
    """Return the plan of the patches, as (images * channels, taps, outputs)."""
    patches = Plan(
        SOURCE, "Patches", src, windows.fields["x"], src=src, windows=windows
    )
    return patches.giving(src.dtype, size)
