"""Seen as a matrix that starts at the axis, each row is one of lhs, then one of rhs."""
from math import prod

from shadowref.backends.cpu.plans.join import join
from shadowref.backends.cpu.plans.maps import cast


def plan(node, lhs, rhs):
    rows = prod(node.shape[:node.axis])
    return join([cast(lhs, node.dtype), cast(rhs, node.dtype)], rows)
