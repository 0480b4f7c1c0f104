"""A map casts each operand, stretches it to the output's shape and runs one loop."""
from shadowref.backends.cpu.plans.maps import apply
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.view import stretched


def plan(node, *operands):
    ready = [
        stretched(cast(operand, dtype), source.shape, node.shape)
        for operand, source, dtype in zip(operands, node._operands, node._casts)
    ]
    return apply(node._step, *ready, dtype=node.dtype)
