"""Cases and error bound for ``take``."""

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import positions
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.indices import fewest_choices, index_shape, indices
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.indexing.take.reference import TakeExp, take


@spec(take, "src")
def draw_take(d: Drawer) -> Arguments:
    src, fewest = d.given("src"), fewest_choices(d, "index")
    if src is None:
        rank = d.pin("ndim", d.choice((2, 2, 2, 1, 3)) if d.options.shorthand else 2)
        src = d.fitted(
            "src", d.shape(rank, (fewest,) + (0,) * (rank - 1), busy=(0, -1))
        )
    d.require(src.ndim > 0 and src.shape[0] >= fewest, "src has too few rows")
    shape = index_shape(d, "index", src.size // src.shape[0])
    return {"index": indices(d, "index", shape, src.shape[0]), "src": src}


@bound(TakeExp)
def bound_take(node: TakeExp, known: Known) -> Bounded:
    rows = positions(known[node.index], node.src.shape[0])
    return moved(known[node.src], lambda array: array[rows])
