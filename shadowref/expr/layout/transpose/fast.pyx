"""A transpose puts the strides in the order of the axes."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src.shape)
    return view.restride(node.shape, tuple([view.strides[axis] for axis in node.axes]))
