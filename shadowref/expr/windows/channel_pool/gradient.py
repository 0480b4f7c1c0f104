"""A window hands its gradient to all its terms, or to its first extreme."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp, Windows
from shadowref.core.building import full
from shadowref.core.reducers import SUM
from shadowref.expr.windows.channel_pool.reference import ChannelPoolingExp
from shadowref.expr.windows.channel_unpool.reference import ch_unpool
from shadowref.expr.windows.extreme_grad.reference import to_the_extreme


def vjp(node: ChannelPoolingExp, grad: Exp) -> Gradients:
    if node.reducer is not SUM:
        windows = node._windows, *map(Windows.single, node.shape[-2:])
        return [to_the_extreme(node.src, grad, node.reducer, windows)]
    # Only the shapes of the first two matter to a sum.
    src, pooled = (full(e.shape, 0, grad.dtype) for e in (node.src, node))
    return [ch_unpool(src, pooled, grad, SUM, node.nsize, node.stride, node.pad)]
