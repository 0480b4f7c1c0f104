"""Each image axis splits in two: which pixel, and which of its copies, at stride 0."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    view = view_of(src, node.src.shape)
    *outer, down, across = view.strides
    shape = (*node.src.shape[:-1], node.scale, node.src_width, node.scale)
    return view.restride(shape, (*outer, down, 0, across, 0))
