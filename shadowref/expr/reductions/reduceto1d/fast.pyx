"""Fold all the axes but dimkeep, and then scale."""
from shadowref.backends.cpu.plans.maps import apply, cast
from shadowref.backends.cpu.plans.reduction import reduce_axes
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import ops


def launch(node, out, src):
    totals = reduce_axes(src, node.reducer, node.src.shape, node.axes)
    if node._special_scale != 1:
        scale = constant(node.scale, node.dtype, node.size, totals.dtype)
        totals = apply(ops.mul, totals, scale)
    out.save(cast(totals, node.dtype))
