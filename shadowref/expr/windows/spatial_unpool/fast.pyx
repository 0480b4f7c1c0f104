"""Unpooling spreads each gradient over its window, or over the extremes in it."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.spread import spread
from shadowref.core.reducers import SUM


def plan(node, data_src, data_pooled, grad_pooled):
    down, across = node._windows()
    keys = () if node.reducer is SUM else (data_src, data_pooled)
    return cast(spread(grad_pooled, down, across, node.size, *keys), node.dtype)
