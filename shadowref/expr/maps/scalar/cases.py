"""Cases and error bound for a scalar on its own. ``F`` draws them as operands."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import ANY_DTYPE, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core.dtypes import fits
from shadowref.expr.maps.scalar.reference import ScalarExp


@spec(ScalarExp)
def draw_scalar(d: Drawer) -> Arguments:
    dtype = d.dtype([dtype for dtype in ANY_DTYPE if fits(d.pin("scalar", 0), dtype)])
    return {"scalar": d.pin("scalar", d.number(dtype)), "dtype": dtype}


@bound(ScalarExp)
def bound_scalar(node: ScalarExp, known: Known) -> Bounded:
    value = np.array(node.scalar, node.dtype)
    if node._is_a_complement and not known.rules.strict:  # a kernel may round p first
        return bounded(
            value, known.rules.ulps(0.5, 1 - value, node.dtype) * (value < 0.5)
        )
    return bounded(value)
