"""A cast is a map with a loop for each pair of dtypes."""
from shadowref.backends.cpu.plans.maps import cast


def plan(node, src):
    return cast(src, node.dtype)
