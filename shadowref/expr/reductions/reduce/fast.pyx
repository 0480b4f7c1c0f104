"""Neighbouring axes are merged, and those that remain are folded one at a time."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.reduction import reduce_axes


def reduced(node, src):
    return cast(reduce_axes(src, node.reducer, node.src.shape, node.axes), node.dtype)


def launch(node, out, src):
    out.save(reduced(node, src))
