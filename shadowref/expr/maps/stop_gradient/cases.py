"""Cases and error bound for ``stop_gradient``."""

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.core import Exp
from shadowref.expr.maps.stop_gradient.reference import StopGradientExp, stop_gradient


@spec(stop_gradient, "src")
def draw_stop_gradient(d: Drawer) -> Arguments:
    return {"src": d.operand("src")}


@bound(StopGradientExp)
def bound_stop_gradient(node: StopGradientExp, known: Known) -> Bounded:
    return known[node.src]


def with_slope(node: Exp, src: Exp, slope: Exp | float) -> Exp:
    """Return ``node``, as if each element depended only on its own of ``src``."""
    fixed = stop_gradient(slope) if isinstance(slope, Exp) else slope
    return stop_gradient(node) + fixed * (src - stop_gradient(src))
