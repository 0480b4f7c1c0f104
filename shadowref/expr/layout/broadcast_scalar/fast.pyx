"""Every stride is 0."""
from shadowref.backends.cpu.plans.remap import view_of


def plan(node, src):
    return view_of(src, ()).restride(node.shape, (0,) * node.ndim)
