"""Fold the axes after dimkeep, which lie together, and then the axes before it."""
from math import prod

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.slide import reduce_axis
from shadowref.backends.cpu.plans.view import Leaf, constant, view_of
from shadowref.core import ops


def in_memory_order(src, shape, dimkeep):
    """Take the axes as they lie, since the order of those that are folded is free.

    Return the plan, and how many elements come before and after the kept axis.
    """
    view, order = view_of(src, shape), list(range(len(shape)))
    if isinstance(view, Leaf) and all(view.strides):
        order.sort(key=lambda axis: -abs(view.strides[axis]))
        shape = tuple([shape[axis] for axis in order])
        src = view.restride(shape, tuple([view.strides[axis] for axis in order]))
    kept = order.index(dimkeep)
    return src, prod(shape[:kept]), prod(shape[kept + 1:])


def plan(node, src):
    before, after = node._around()
    if src.size:
        src, before, after = in_memory_order(src, node.src.shape, node.dimkeep)
    if before and after != 1:
        src = reduce_axis(src, node.reducer, before * node.size, after, 1)
        if before > 1 and src.size <= sizes.panel():
            # Or the few outputs would be all that threads share.
            src = stored(src, "partial results")
    totals = reduce_axis(src, node.reducer, 1, before, node.size)
    if node._special_scale != 1:
        scale = constant(node.scale, node.dtype, node.size, totals.dtype)
        totals = apply(ops.mul, totals, scale)
    return cast(totals, node.dtype)
