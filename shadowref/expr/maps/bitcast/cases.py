"""Cases and error bound for ``view``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import NUMBERS, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Tensor
from shadowref.expr.maps.bitcast.reference import BitcastExp, view


@spec(view, "src")
def draw_view(d: Drawer) -> Arguments:
    src = d.given("src")
    if src is None:  # not d.operand, because here the dtype pin means the argument
        src = d.array(d.shape(d.rank()), d.choice(NUMBERS))
    row = src.dtype.itemsize * (src.shape[-1] if src.ndim else 1)
    sizes = [n for n in (1, 2, 4, 8) if (row % n == 0 if src.ndim else row == n)]
    return {"src": src, "dtype": d.dtype([t for t in NUMBERS if t.itemsize in sizes])}


@bound(BitcastExp)
def bound_bitcast(node: BitcastExp, known: Known) -> Bounded:
    """Any rounding changes the bits, and so may any step that hands on a NaN."""
    src = known[node.src]
    is_nan = not isinstance(node.src, Tensor) and src.value != src.value
    found = bounded(np.array(src.value, order="C").view(node.dtype))
    return found.unspecified_where(src.varies | is_nan)
