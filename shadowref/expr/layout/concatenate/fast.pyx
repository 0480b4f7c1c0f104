"""Seen as a matrix that starts at the axis, each row is one of each part in turn."""
from math import prod

from shadowref.backends.cpu.plans.join import join
from shadowref.backends.cpu.plans.maps import cast


def plan(node, *parts):
    rows = prod(node.shape[:node.axis])
    return join([cast(part, node.dtype) for part in parts], rows)
