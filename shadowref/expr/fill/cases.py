"""Cases and error bound for ``mat_fill_row_element``."""

from shadowref.expr.fill.reference import MatFillRowElementExp, mat_fill_row_element
from shadowref.testing._bounded import Bounded, selected
from shadowref.testing._drawer import Drawer, dtype_of
from shadowref.testing._evaluate import Known, bound
from shadowref.testing._indices import hot, matrix_and_columns
from shadowref.testing._specs import Arguments, spec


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
