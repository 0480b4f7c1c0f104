"""A slice keeps the strides and starts further in."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src_shape)
    corner = sum([first * stride for first, stride in zip(node.begin, view.strides)])
    return view.restride(node.shape, view.strides, corner)
