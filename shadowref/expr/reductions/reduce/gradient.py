"""Every term of a sum gets its gradient. Tied extremes share it evenly."""

from shadowref.autodiff.adjoints import Gradients, in_shape
from shadowref.core import Exp, Windows
from shadowref.core.reducers import SUM
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to
from shadowref.expr.reductions.reduce.reference import ReduceExp
from shadowref.expr.windows.extreme_grad.reference import to_the_extreme


def vjp(node: ReduceExp, grad: Exp) -> Gradients:
    src = node.src
    if not node.axes:
        return [grad]
    grad = in_shape(
        grad, tuple(1 if a in node.axes else n for a, n in enumerate(src.shape))
    )
    if node.reducer is SUM:
        return [broadcast_to(grad, src.shape)]
    windows = [
        Windows(extent, extent, extent, 0, 1)
        if axis in node.axes
        else Windows.single(extent)
        for axis, extent in enumerate(src.shape)
    ]
    return [to_the_extreme(src, grad, node.reducer, windows, shared=True)]
