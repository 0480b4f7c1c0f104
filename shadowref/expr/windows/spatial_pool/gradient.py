"""A window hands its gradient to all its terms, or to its first extreme.

The second is not ``unpool``, which hands the whole gradient to every tie.
"""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp
from shadowref.core.building import full
from shadowref.core.reducers import SUM
from shadowref.expr.windows.extreme_grad.reference import to_the_extreme
from shadowref.expr.windows.spatial_pool.reference import PoolingExp
from shadowref.expr.windows.spatial_unpool.reference import unpool


def vjp(node: PoolingExp, grad: Exp) -> Gradients:
    if node.reducer is not SUM:
        return [to_the_extreme(node.src, grad, node.reducer, node._windows())]
    size, stride = (node.ksize_y, node.ksize_x), (node.kstride_y, node.kstride_x)
    # Only the shapes of the first two matter to a sum.
    src, pooled = (full(e.shape, 0, grad.dtype) for e in (node.src, node))
    return [unpool(src, pooled, grad, SUM, size, stride)]
