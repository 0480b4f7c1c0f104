"""A ramp, cast to the dtype, with each value stretched to its repeats."""
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.ramp import Ramp
from shadowref.backends.cpu.plans.remap import stretched


def plan(node):
    count = node.size // node.repeat
    values = cast(Ramp(count, node._first, node._stride), node.dtype)
    return stretched(values, (count, 1), (count, node.repeat))
