"""Cases and error bound for ``mat_choose_row_element``."""

import numpy as np

from shadowref.expr.choose.reference import (
    MatChooseRowElementExp,
    mat_choose_row_element,
)
from shadowref.testing._bounded import Bounded, moved
from shadowref.testing._drawer import Drawer
from shadowref.testing._evaluate import Known, bound
from shadowref.testing._indices import matrix_and_columns, positions
from shadowref.testing._specs import Arguments, spec


@spec(mat_choose_row_element, "src")
def draw_choose(d: Drawer) -> Arguments:
    src, index = matrix_and_columns(d, "index")
    return {"src": src, "index": index}


@bound(MatChooseRowElementExp)
def bound_choose(node: MatChooseRowElementExp, known: Known) -> Bounded:
    columns = positions(known[node.index], node.src.shape[-1])[..., None]
    return moved(known[node.src], lambda a: np.take_along_axis(a, columns, -1)[..., 0])
