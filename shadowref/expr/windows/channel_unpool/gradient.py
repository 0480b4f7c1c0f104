"""A window gets the sum over the elements that it handed its gradient to."""

from shadowref.autodiff.adjoints import Gradients
from shadowref.core import Exp, Windows
from shadowref.core.reducers import SUM
from shadowref.expr.windows.channel_pool.reference import chpool
from shadowref.expr.windows.channel_unpool.reference import ChannelUnpoolingExp
from shadowref.expr.windows.spatial_unpool.gradient import sum_over_ties


def vjp(node: ChannelUnpoolingExp, grad: Exp) -> Gradients:
    if node.reducer is SUM:
        return [None, None, chpool(grad, SUM, node.nsize, node.kstride, node.pad)]
    windows = node._windows, *map(Windows.single, node.shape[-2:])
    return [None, None, sum_over_ties(grad, node.data_src, node.data_pooled, windows)]
