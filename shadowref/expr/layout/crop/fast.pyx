"""A crop keeps the strides and starts further in."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src.shape)
    down, across = view.strides[-2:]
    corner = node.pad_height * down + node.pad_width * across
    return view.restride(node.shape, view.strides, corner)
