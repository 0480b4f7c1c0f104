"""A scalar is a leaf of one element. Maps read it with a step of 0."""
from shadowref.backends.cpu.plans.view import constant


def plan(node):
    return constant(node.scalar, node.dtype, 1)
