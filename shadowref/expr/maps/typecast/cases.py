"""Cases and error bound for ``tcast``."""

from dataclasses import replace

from shadowref.casekit.bounds.bounded import Bounded, is_narrow
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.steps import cast, stored
from shadowref.casekit.drawing.drawer import ANY_DTYPE, Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.maps.map.cases_bound import as_written
from shadowref.expr.maps.scalar.reference import ScalarExp
from shadowref.expr.maps.typecast.reference import TypecastExp, tcast


@spec(tcast, "src")
def draw_tcast(d: Drawer) -> Arguments:
    src = d.given("src")
    if src is None:  # not d.operand, because here the dtype pin means the argument
        src = d.array(d.shape(d.rank()), d.choice(ANY_DTYPE))
    return {"src": src, "dtype": d.dtype()}


@bound(TypecastExp, core_axes=0)
def bound_tcast(node: TypecastExp, known: Known) -> Bounded:
    src, rules = known[node.src], known.rules
    if isinstance(node.src, TypecastExp) and node.src._must_round:
        src = stored(src)  # down and up again is there to round
    if isinstance(node.src, ScalarExp):
        src = as_written(node.src, "", known)
    # Only a 16-bit intermediate may be kept wider than the formula says.
    return cast(
        src,
        node.dtype,
        replace(rules, strict=rules.strict or not is_narrow(node.dtype)),
    )
