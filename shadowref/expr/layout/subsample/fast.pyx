"""Subsampling multiplies the strides."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src.shape)
    strides = [stride * step for stride, step in zip(view.strides, node.steps)]
    return view.restride(node.shape, tuple(strides))
