"""Cases and error bound for ``pad``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.conventions import mixed_up
from shadowref.casekit.drawing.drawer import ANY_DTYPE, Drawer, dtype_of
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Number
from shadowref.core.dtypes import fits
from shadowref.expr.layout.pad.reference import PaddingExp, pad


@spec(pad, "src", conventions=(mixed_up("pad"),), least={"pad": 0})
def draw_pad(d: Drawer) -> Arguments:
    dtypes = [dtype for dtype in ANY_DTYPE if fits(d.pin("value", 0), dtype)]
    src = d.operand("src", (0, 0), dtypes, busy=(-1, -2))
    border = [d.integer(0, 3), d.integer(0, 3)]
    if d.chance(0.2):  # thicker than a tile, and perhaps than the image
        axis = d.choice((1, 0))
        most = min(d.options.max_extent, d.reads_left * src.shape[axis - 2] / 16)
        border[axis] = d.integer(0, int(most) // 2)
    value = d.pin("value", d.number(dtype_of(src)))
    return {"src": src, "pad": d.pair("pad", border), "value": value}


@bound(PaddingExp, core_axes=2)
def bound_pad(node: PaddingExp, known: Known) -> Bounded:
    rows = slice(node.pad_y, node.pad_y + node.src_height)
    columns = slice(node.pad_x, node.pad_x + node.src_width)

    def framed(array: Array, border: Number) -> Array:
        out = np.full(node.shape, array.dtype.type(border))
        out[..., rows, columns] = array
        return out

    src = known[node.src]
    return bounded(
        framed(src.value, node.value),
        0.0 if src.is_exact else framed(src.error, 0),
        framed(src.either_zero, False),
    )
