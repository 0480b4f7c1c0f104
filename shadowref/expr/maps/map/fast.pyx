"""A map casts each operand, stretches it to the output's shape and runs one loop."""
from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.remap import stretched
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.view import Leaf


def ready(operand, shape, node):
    # What is small and much repeated, such as each row's mean, is computed just once.
    is_small = operand.size <= min(node.size // 16, sizes.panel())
    if is_small and node.size > sizes.tile() and not isinstance(operand, Leaf):
        operand = stored(operand, "a broadcast operand")
    return stretched(operand, shape, node.shape)


def plan(node, *operands):
    given = zip(operands, node._operands, node._casts)
    plans = [ready(cast(plan, dtype), e.shape, node) for plan, e, dtype in given]
    return apply(node._step, *plans, dtype=node.dtype)
