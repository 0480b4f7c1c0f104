"""Cases and error bound for ``conv``."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds import taps
from shadowref.casekit.bounds.bounded import Array, Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import mixed_up
from shadowref.casekit.drawing import common, filters, spatial
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import situations_of, window_situations
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.expr.products.conv.reference import ConvExp, Filtered, conv


def _flipped(case: Case) -> Iterator[Convention]:
    weight = case.arguments["weight"]
    backwards = np.flip(weight, tuple(range(2, weight.ndim)))
    yield "it flips the filter", partial(rebuilt, case, weight=backwards)
    if weight.ndim == 4:
        yield "it transposes the filter", partial(rebuilt, case, weight=weight.mT)


SLIPS = _flipped, mixed_up("stride", "padding", "dilation")
_WINDOW, _CHANNELS = "ksize stride padding", "C F groups side"
_POINTWISE = common.table(_WINDOW, (1, 1, 0), (1, 2, 0))
_THREE_BY_THREE = common.table(_WINDOW, (3, 1, 1), (3, 1, 0), (3, 2, 1), (3, 2, 0))
_WIDER = common.table(_WINDOW, (5, 1, 2), (5, 2, 2), (7, 1, 3), (2, 2, 0))
_DENSE = common.table(_CHANNELS, (16, 32, 1, 8), (8, 8, 1, 9))
_DEPTHWISE = common.table(_CHANNELS, (32, 32, 32, 14))
_COMMON = (
    *common.combined(_POINTWISE + _THREE_BY_THREE, _DENSE),
    *common.combined(_WIDER, _DENSE[:1]),
    *common.combined(_THREE_BY_THREE + _WIDER[:3], _DEPTHWISE),
    *common.combined(
        [_POINTWISE[0], _THREE_BY_THREE[0]],
        common.table(_CHANNELS, (64, 64, 1, 8), (32, 32, 4, 7)),
    ),
    # The first layers of networks, which read three colours.
    *common.combined(
        common.table(_WINDOW, (3, 1, 1), (3, 2, 1), (7, 2, 3), (4, 4, 0), (16, 16, 0)),
        common.table(_CHANNELS, (3, 16, 1, 16)),
    ),
)


@spec(
    conv,
    "src",
    "weight",
    "bias",
    conventions=SLIPS,
    settings=("pads",),
    least={"stride": 1, "padding": 0, "dilation": 1},
    extents=("C", "F"),
    common=common.combined([{"ndim": 4, "dilation": 1}], _COMMON),
)
def draw_conv(d: Drawer) -> Arguments:
    src, groups, count, axes = drawn = filters.channels(d, transposed=False)
    spatial.fit(d, axes, src.shape[-len(axes) :], is_pool=False)
    shape = (count, src.shape[-1 - len(axes)] // groups, *(axis.size for axis in axes))
    return (
        filters.operands(d, drawn, shape)
        | spatial.window_arguments(d, axes)
        | {"groups": groups}
    )


def filtered(
    node: Filtered, known: Known, weights: Bounded, tables: list[Array]
) -> Bounded:
    """Bound a convolution whose ``weights`` have the axes (groups, filters, terms)."""
    batch = node.src.shape[: -1 - len(tables)]
    shape = (math.prod(batch), *node.src.shape[len(batch) :])
    src = moved(known[node.src], lambda array: array.reshape(shape))
    result = taps.convolved(
        src, weights, known.optional(node.bias), tables, known.rules
    )
    return moved(result, lambda array: array.reshape(node.shape))


@bound(ConvExp)
def bound_conv(node: ConvExp, known: Known) -> Bounded:
    count, *rest = node.weight.shape
    shape = node.groups, count // node.groups, math.prod(rest)
    weights = moved(known[node.weight], lambda array: array.reshape(shape))
    return filtered(node, known, weights, list(map(taps.table_of, node.windows)))


@situations_of.register
def _situations(node: Filtered) -> Iterator[str]:
    yield from window_situations(node.windows)
    if node.groups > 1:
        is_depthwise = node.groups == node.src.shape[-1 - len(node.windows)]
        yield "depthwise" if is_depthwise else "groups"
