"""A maximum can be taken along one axis after another."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.pools import fold_windows
from shadowref.core.reducers import MAXIMUM


def plan(node, src):
    return cast(fold_windows(src, MAXIMUM, node.windows), node.dtype)
