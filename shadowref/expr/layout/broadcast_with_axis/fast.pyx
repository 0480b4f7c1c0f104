"""A stretched axis has stride 0."""
from shadowref.backends.cpu.plans.remap import stretched


def plan(node, src):
    return stretched(src, node._narrow, node.shape)
