"""A product with the factors stretched along each row."""
from shadowref.backends.cpu.plans.maps import apply
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.remap import stretched
from shadowref.core import ops


def plan(node, index, src):
    rows, dtype = index.size, node._working
    factors = stretched(cast(index, dtype), (rows, 1), (rows, node.size // rows))
    return cast(apply(ops.mul, cast(src, dtype), factors), node.dtype)
