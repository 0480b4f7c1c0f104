"""Cases and error bound for ``unpack_patch2col``."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shadowref.casekit.bounds.bounded import Array, Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import mixed_up
from shadowref.casekit.drawing import common, windows
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.nodes import situations_of, window_situations
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Shape, Windows
from shadowref.expr.windows.unpack_patch2col.reference import (
    PatchExp,
    UnpackPatchToColXExp,
    unpack_patch2col,
)

_PAIRS = ("psize", "pstride", "pdilate")
#: What the specs of both directions say about the geometry of a patch.
PATCH_DETAILS: dict[str, Any] = {
    "conventions": (mixed_up(*_PAIRS),),
    "least": dict.fromkeys(_PAIRS, 1),
    "common": common.combined(
        common.table("psize pstride", (3, 1), (3, 2), (1, 1), (2, 2), (5, 1)),
        common.table("ndim channels side pdilate", (4, 8, 8, 1), (4, 3, 15, 1)),
    ),
}


@spec(unpack_patch2col, "img", **PATCH_DETAILS)
def draw_unpack(d: Drawer) -> Arguments:
    img = d.operand("img", smallest_image(d), busy=(-1, -2))
    return {"img": img, **patches(d, img.shape)}


def smallest_image(d: Drawer) -> Shape:
    """Return the least ``(channels, height, width)`` that the pinned patch fits."""
    pins = zip(d.pair("psize", 1), d.pair("pdilate", 1), strict=True)
    return (0, *((taps - 1) * dilate + 1 for taps, dilate in pins))


def patches(d: Drawer, imshape: Shape) -> dict[str, tuple[int, int]]:
    """Draw ``psize``, ``pstride`` and ``pdilate`` for images of ``imshape``."""
    d.reads_left = d.options.max_work / 2 / max(math.prod(imshape), 1)
    tuned = windows.tuned(d, imshape[-2:])
    down, across = (_patch_axis(d, axis, imshape[axis], *tuned) for axis in (-2, -1))
    pairs = zip(down, across, strict=True)
    return dict(zip(("psize", "pstride", "pdilate"), pairs, strict=True))


def _patch_axis(
    d: Drawer, axis: int, extent: int, side: int | None, step: int | None
) -> tuple[int, int, int]:
    most = (extent - 1) // d.pair("pdilate", 1)[axis] + 1
    drawn = windows.size(d, most)
    taps = d.pair("psize", min(side or drawn, most))[axis]
    widest = (extent - 1) // (taps - 1) if taps > 1 else 3
    dilate = min(d.choice((1, 1, 2, d.integer(1, widest))), widest)
    dilate = d.pair("pdilate", dilate)[axis]
    stride = windows.stride(d, extent, taps, extent - 1 - (taps - 1) * dilate, step)
    return taps, d.pair("pstride", stride)[axis], dilate


@bound(UnpackPatchToColXExp)
def bound_unpack(node: UnpackPatchToColXExp, known: Known) -> Bounded:
    reach_y = (node.psize_y - 1) * node.pdilate_y + 1
    reach_x = (node.psize_x - 1) * node.pdilate_x + 1
    stride_y, stride_x = node.pstride_y, node.pstride_x
    dilate_y, dilate_x = node.pdilate_y, node.pdilate_x

    def unpacked(images: Array) -> Array:
        every = sliding_window_view(images, (reach_y, reach_x), (-2, -1))
        # The axes are (..., channel, patch_y, patch_x, tap_y, tap_x).
        taken = every[..., ::stride_y, ::stride_x, ::dilate_y, ::dilate_x]
        return np.moveaxis(taken, (-5, -2, -1), (0, 1, 2)).reshape(node.shape)

    return moved(known[node.img], unpacked)


@situations_of.register
def _situations(node: PatchExp) -> Iterator[str]:
    height = (node.psize_y - 1) * node.pdilate_y + 1
    width = (node.psize_x - 1) * node.pdilate_x + 1
    down = Windows(node.i_height, height, node.pstride_y, 0, node.o_height)
    across = Windows(node.i_width, width, node.pstride_x, 0, node.o_width)
    return window_situations([down, across])
