"""Cases and error bound for ``mat_fill_row_element``."""

from shadowref.casekit.bounds.bounded import Bounded, selected
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import hot
from shadowref.casekit.drawing.drawer import Drawer, dtype_of
from shadowref.casekit.drawing.indices import matrix_and_columns
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.indexing.fill.reference import (
    MatFillRowElementExp,
    mat_fill_row_element,
)


@spec(mat_fill_row_element, "src", "val")
def draw_fill(d: Drawer) -> Arguments:
    src, index = matrix_and_columns(d, "index")
    return {
        "src": src,
        "val": d.fitted("val", index.shape, dtype_of(src)),
        "index": index,
    }


@bound(MatFillRowElementExp)
def bound_fill(node: MatFillRowElementExp, known: Known) -> Bounded:
    chosen = hot(known[node.index], node.shape[-1])
    return selected(chosen, known[node.val][..., None], known[node.src])
