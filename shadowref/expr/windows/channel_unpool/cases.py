"""Cases and error bound for ``ch_unpool``."""

from collections.abc import Iterator

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.rules import Rules
from shadowref.casekit.bounds.ties import TiedWindows, tied_windows
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer, dtype_of
from shadowref.casekit.nodes import situations_of, window_situations
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Windows
from shadowref.expr.windows.channel_pool.cases import LEAST, channel_arguments
from shadowref.expr.windows.channel_pool.reference import chpool
from shadowref.expr.windows.channel_unpool.reference import (
    ChannelUnpoolingExp,
    ch_unpool,
)
from shadowref.expr.windows.spatial_unpool.cases import (
    forward_result,
    unpool_ties,
    unpooled,
)


@spec(
    ch_unpool,
    "data_src",
    "data_pooled",
    "grad_pooled",
    least=LEAST,
    derived=("data_pooled",),
)
def draw_ch_unpool(d: Drawer) -> Arguments:
    src, window = channel_arguments(d, "data_src", NUMBERS)
    pooled = forward_result(d, src, chpool(src, **window))
    grad = d.fitted("grad_pooled", pooled.shape, dtype_of(src))
    return {"data_src": src, "data_pooled": pooled, "grad_pooled": grad, **window}


def _windows(node: ChannelUnpoolingExp) -> list[Windows]:
    """Return the windows along the channels, and then one for each row and column."""
    channels = Windows(
        node.shape[-3], node.nsize, node.kstride, node.pad, node.pchannel
    )
    return [channels, *(Windows(extent, 1, 1, 0, extent) for extent in node.shape[-2:])]


@bound(ChannelUnpoolingExp, core_axes=3)
def bound_ch_unpool(node: ChannelUnpoolingExp, known: Known) -> Bounded:
    return unpooled(node, _windows(node), known)


@situations_of.register
def _situations(node: ChannelUnpoolingExp) -> Iterator[str]:
    return window_situations(_windows(node)[:1])


@tied_windows.register
def _ties(node: ChannelUnpoolingExp, rules: Rules) -> TiedWindows | None:
    return unpool_ties(node, _windows(node), rules, along=(-3,))
