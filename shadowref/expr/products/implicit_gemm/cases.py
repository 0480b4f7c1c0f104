"""Cases and error bound for ``implicit_dot``."""

from shadowref.casekit.bounds.evaluate import bound
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.specs import Arguments, spec
from shadowref.expr.products.dot.cases import bound_dot, factor_axes, product_arguments
from shadowref.expr.products.implicit_gemm.reference import (
    ImplicitGEMMExp,
    implicit_dot,
)


@spec(implicit_dot, "lhs", "rhs", extents=tuple("MKN"), axes=factor_axes)
def draw_implicit_dot(d: Drawer) -> Arguments:
    plain = d.fixing(transpose_left=False, transpose_right=False, scale=1)
    drawn = product_arguments(plain, (2,))
    return {"lhs": drawn["lhs"], "rhs": drawn["rhs"]}


bound_implicit_dot = bound(ImplicitGEMMExp)(bound_dot)
