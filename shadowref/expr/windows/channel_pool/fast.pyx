"""Each plane is one long row, and the window slides down those rows."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.slide import slide, widened
from shadowref.backends.cpu.plans.view import constant


def plan(node, src):
    if src.size == 0:  # every window lies in the padding
        return constant(node.reducer.identity(node.dtype), node.dtype, node.size)
    height, width = node.shape[-2:]
    src = widened(src, node.reducer, min(node.nsize, node.src_channel))
    return cast(slide(src, node.reducer, node._windows, height * width), node.dtype)
