"""Cases and error bound for ``mat_choose_row_element``."""

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, moved
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.bounds.indices import positions
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.indices import matrix_and_columns
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.indexing.choose.reference import (
    MatChooseRowElementExp,
    mat_choose_row_element,
)


@spec(mat_choose_row_element, "src")
def draw_choose(d: Drawer) -> Arguments:
    src, index = matrix_and_columns(d, "index")
    return {"src": src, "index": index}


@bound(MatChooseRowElementExp)
def bound_choose(node: MatChooseRowElementExp, known: Known) -> Bounded:
    columns = positions(known[node.index], node.src.shape[-1])[..., None]
    return moved(known[node.src], lambda a: np.take_along_axis(a, columns, -1)[..., 0])
