"""Cases and error bound for ``chpool``."""

from collections.abc import Iterator

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import reduced
from shadowref.casekit.bounds.sliding import over_windows
from shadowref.casekit.conventions import wrong_starts
from shadowref.casekit.drawing import windows
from shadowref.casekit.drawing.drawer import Data, Drawer
from shadowref.casekit.nodes import situations_of, window_situations
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import DType, Windows
from shadowref.expr.windows.channel_pool.reference import ChannelPoolingExp, chpool

#: What shrinking lowers, and how far.
LEAST = {"pad": 0, "nsize": 1, "stride": 1}


@spec(chpool, "src", conventions=(wrong_starts,), least=LEAST)
def draw_chpool(d: Drawer) -> Arguments:
    src, window = channel_arguments(d, "src", windows.reducible(d))
    return {"src": src, **window}


def channel_arguments(
    d: Drawer, name: str, dtypes: tuple[DType, ...]
) -> tuple[Data, Arguments]:
    """Draw the operand ``name``, and windows along its channels."""
    pinned_size, pinned_pad = d.pin("nsize", 1), d.pinned("pad")
    fewest = 0 if pinned_pad is None else max(pinned_size - 2 * pinned_pad, 0)
    centred = d.pin("pad", 0, default=-1) == -1  # pad=None, which needs an odd window
    least = max(fewest, int(centred), int(pinned_pad == 0))
    src = d.operand(name, (least, 0, 0), dtypes, busy=(-3, -3, -1))
    channels = src.shape[-3]
    nsize = windows.size(d, channels + 2 * (2 if pinned_pad is None else pinned_pad))
    nsize = d.pin("nsize", nsize | 1 if centred else nsize)
    # A pad of nsize or more leaves the first and last windows empty.
    drawn = d.choice((0, nsize // 2, nsize // 2, d.integer(0, nsize + 1)))
    pad = d.pin("pad", max(drawn, (nsize - channels + 1) // 2), default=nsize // 2)
    stride = windows.stride(d, channels, nsize, channels + 2 * pad - nsize)
    return src, {
        "reducer": windows.reducer(d, src),
        "nsize": nsize,
        "stride": d.pin("stride", stride),
        "pad": pad,
    }


def _windows(node: ChannelPoolingExp) -> Windows:
    return Windows(node.src_channel, node.nsize, node.stride, node.pad, node.shape[-3])


@bound(ChannelPoolingExp, core_axes=3)
def bound_chpool(node: ChannelPoolingExp, known: Known) -> Bounded:
    fold = over_windows([_windows(node)], last_axis=-3)
    return reduced(known[node.src], node.reducer, fold, known.rules)


@situations_of.register
def _situations(node: ChannelPoolingExp) -> Iterator[str]:
    return window_situations([_windows(node)])
