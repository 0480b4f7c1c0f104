"""Cases and error bound for ``cumprod``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.steps import cast
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.reductions.cumprod.reference import CumprodExp, cumprod
from shadowref.expr.reductions.cumsum.cases import draw_cumsum
from shadowref.expr.reductions.prod.cases import multiplied, tamed


@spec(cumprod, "src")
def draw_cumprod(d: Drawer) -> Arguments:
    arguments = draw_cumsum(d)
    return arguments | {"src": tamed(d, arguments["src"])}


@bound(CumprodExp)
def bound_cumprod(node: CumprodExp, known: Known) -> Bounded:
    def running(ufunc: np.ufunc, array: Array) -> Array:
        return ufunc.accumulate(array, node.axis, array.dtype)

    return multiplied(cast(known[node.src], node.dtype), running, known.rules)
