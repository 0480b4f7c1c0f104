"""A mirror starts at the end of each row and steps backwards."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src.shape)
    *outer, across = view.strides
    return view.restride(node.shape, (*outer, -across), (node.shape[-1] - 1) * across)
