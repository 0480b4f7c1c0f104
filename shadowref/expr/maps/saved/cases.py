"""The error bound of a saved result. ``testing.backward`` draws the cases."""

from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.steps import cast, rounded
from shadowref.expr.maps.saved.reference import SavedExp


@bound(SavedExp)
def bound_saved(node: SavedExp, known: Known) -> Bounded:
    src, rules = known[node.src], known.rules
    if rules.strict:
        return src
    narrow = rounded(src, node.saved_as, rules)
    return cast(narrow, node.dtype, rules).unspecified_where(narrow.unbounded)
