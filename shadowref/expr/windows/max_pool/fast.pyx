"""A maximum can be taken along one axis after another."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.pools import pool
from shadowref.core.reducers import MAXIMUM


def plan(node, src):
    return cast(pool(src, MAXIMUM, node.windows), node.dtype)
