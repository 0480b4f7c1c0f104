"""A flip starts at the far end of its axis and steps backwards."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.shape)
    strides = list(view.strides)
    step = strides[node.axis]
    strides[node.axis] = -step
    return view.restride(node.shape, tuple(strides), (node.stride - 1) * step)
