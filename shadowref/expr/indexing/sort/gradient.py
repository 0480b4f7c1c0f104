"""Each gradient goes back to the position that its element came from."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.core.building import full
from shadowref.expr.indexing.scatter.reference import scatter
from shadowref.expr.indexing.sort.reference import SortExp


def vjp(node: SortExp, grad: Exp) -> Gradients:
    return [scatter(full(node.src.shape, 0, grad.dtype), node._places(), grad, -1)]
