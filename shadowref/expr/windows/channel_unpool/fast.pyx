"""Seen as an image with one row per channel, this is unpool with nsize x 1 windows."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.spread import spread
from shadowref.core import Windows
from shadowref.core.reducers import SUM


def plan(node, data_src, data_pooled, grad_pooled):
    area = node.shape[-2] * node.shape[-1]
    pixels = Windows.single(area)
    keys = () if node.reducer is SUM else (data_src, data_pooled)
    total = spread(grad_pooled, node._windows, pixels, node.size, *keys)
    return cast(total, node.dtype)
