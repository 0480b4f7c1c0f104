"""Folding whole axes, as windows that cover them."""
from math import prod

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.join import join
from shadowref.backends.cpu.plans.remap import view_of
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.slide import slide, widened
from shadowref.backends.cpu.plans.view import constant
from shadowref.core import Windows
from shadowref.core.indices import merged_axes

cdef enum:
    ROW_SUMS = 32       # along a row, a fold keeps this many running sums
    NARROW = 32         # fewer columns than this make a poor vector loop


def fold_narrow(src, reducer, shape, together):
    """See `together` rows as one wide row, and fold those. Return the rows left.

    They are the `together` rows of that result, and the source's odd ones.
    """
    outer, extent, inner = shape
    view, whole = view_of(src, shape), extent - extent % together
    main = view.restride((outer, whole, inner), view.strides)
    parts = [reduce_axis(main, reducer, outer, whole // together, together * inner)]
    if whole < extent:
        odd = outer, extent - whole, inner
        parts.append(view.restride(odd, view.strides, whole * view.strides[1]))
    return join(parts, outer), together + extent - whole


def reduce_axis(src, reducer, outer, extent, inner):
    """Fold the middle axis of ``(outer, extent, inner)``. A 16-bit float is widened.

    A long axis is folded as a tree: short runs first, then runs of their results.
    That keeps float sums accurate, and gives every thread some of the runs.
    """
    src = widened(src, reducer, 1)
    if extent == 0:
        return constant(reducer.identity(src.dtype), src.dtype, outer * inner)
    together = sizes.run_length()
    if 1 < inner < min(NARROW, 2 * together) and extent >= 4 * together:
        src, extent = fold_narrow(src, reducer, (outer, extent, inner), together)
    run = sizes.run_length() * (ROW_SUMS if inner == 1 else 1)
    while extent > 1:
        runs = Windows(extent, run, run, 0, -(-extent // run))
        src, extent = slide(src, reducer, runs, inner), runs.number
        if extent > 1 and src.size <= sizes.panel():
            src = stored(src, "partial results")
    return src


def reduce_axes(src, reducer, shape, axes):
    """Fold some axes of `shape`, the longest first, since that leaves the least."""
    if not src.size:
        kept = [extent for axis, extent in enumerate(shape) if axis not in axes]
        return reduce_axis(src, reducer, prod(kept), 0, 1)
    shape, axes = merged_axes(shape, axes)
    while axes:
        axis = max(reversed(axes), key=shape.__getitem__)
        outer, inner = prod(shape[:axis]), prod(shape[axis + 1:])
        src = reduce_axis(src, reducer, outer, shape[axis], inner)
        shape, axes = merged_axes(shape[:axis] + (1,) + shape[axis + 1:], axes)
        if axes and src.size <= sizes.panel():
            # Or the few outputs would be all that threads share.
            src = stored(src, "partial results")
    return widened(src, reducer, 1)
