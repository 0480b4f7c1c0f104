"""Zeros, with one element of each row replaced by 1."""
from shadowref.backends.cpu.plans.lookup import Replace
from shadowref.backends.cpu.plans.view import constant


def plan(node, index):
    zeros = constant(0, node.dtype, node.size)
    ones = constant(1, node.dtype, index.size)
    return Replace(zeros, ones, index)
