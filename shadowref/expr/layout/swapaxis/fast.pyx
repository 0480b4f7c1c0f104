"""Exchanging two axes exchanges their strides."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src.shape)
    return view.restride(node.shape, node._swapped(view.strides))
