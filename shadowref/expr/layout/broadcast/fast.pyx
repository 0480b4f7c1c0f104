"""Only a step along dimcast moves in the vector. Every other stride is 0."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src.shape)
    strides = [0] * node.ndim
    strides[node.dimcast] = view.strides[0]
    return view.restride(node.shape, tuple(strides))
