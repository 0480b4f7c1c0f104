"""Cases and error bound for ``pack_col2patch``."""

import math

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.reductions import summed
from shadowref.casekit.drawing.drawer import NUMBERS, Data, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.windows.pack_col2patch.reference import (
    PackColToPatchXExp,
    pack_col2patch,
)
from shadowref.expr.windows.unpack_patch2col.cases import (
    PATCH_DETAILS,
    patches,
    smallest_image,
)
from shadowref.expr.windows.unpack_patch2col.reference import unpack_patch2col


@spec(pack_col2patch, "mat", **PATCH_DETAILS)
def draw_pack(d: Drawer) -> Arguments:
    if d.given("mat") is not None and d.pinned("imshape") is None:
        return _images_for(d, d.operand("mat", (1, 1), NUMBERS, max_rank=2))
    drawn = d.shape(d.rank(3), smallest_image(d), busy=(-1, -2))
    imshape = tuple(d.pin("imshape", drawn))
    geometry = patches(d, imshape)
    shape = unpack_patch2col(np.empty(imshape, bool), **geometry).shape
    mat = d.fitted("mat", shape, d.dtype(NUMBERS))
    return {"mat": mat, "imshape": imshape, **geometry}


def _images_for(d: Drawer, mat: Data) -> Arguments:
    """Work backwards from a matrix, to images that unpack to its shape."""
    psize = d.pair("psize", d.factors(mat.shape[0], 3)[:2])
    channels, extra = divmod(mat.shape[0], math.prod(psize))
    d.require(not extra, f"patches of {psize} do not give {mat.shape[0]} rows")
    *counts, images = d.factors(mat.shape[1], 3)
    pstride = d.pair("pstride", (d.integer(1, 3), d.integer(1, 3)))
    pdilate = d.pair("pdilate", (d.integer(1, 2), d.integer(1, 2)))
    image = [
        (count - 1) * stride + (taps - 1) * dilate + d.integer(1, stride)
        for count, taps, stride, dilate in zip(
            counts, psize, pstride, pdilate, strict=True
        )
    ]
    return {
        "mat": mat,
        "imshape": (images, channels, *image),
        "psize": psize,
        "pstride": pstride,
        "pdilate": pdilate,
    }


@bound(PackColToPatchXExp)
def bound_pack(node: PackColToPatchXExp, known: Known) -> Bounded:
    taps = node.i_channel, node.psize_y, node.psize_x
    places = (*node.shape[:-3], node.o_height, node.o_width)

    def add_up(matrix: Array) -> Array:
        # Make the axes (tap_y, tap_x, ..., channel, patch_y, patch_x).
        columns = np.moveaxis(matrix.reshape(taps + places), 0, -3)
        out = np.zeros(node.shape, matrix.dtype)
        for i, j in np.ndindex(node.psize_y, node.psize_x):
            shifted = out[..., i * node.pdilate_y :, j * node.pdilate_x :]
            strided = shifted[..., :: node.pstride_y, :: node.pstride_x]
            strided[..., : node.o_height, : node.o_width] += columns[i, j]
        return out

    return summed(known[node.src], add_up, known.rules)
