"""Neighbouring axes are merged, and those that remain are folded one at a time."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.reduction import reduce_axes


def plan(node, src):
    return cast(reduce_axes(src, node.reducer, node.src.shape, node.axes), node.dtype)
