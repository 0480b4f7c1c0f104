"""One axis at a time, join a border, the source and a border. Borders are views."""
from math import prod

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.join import join
from shadowref.backends.cpu.plans.remap import view_of
from shadowref.backends.cpu.plans.save import in_row_order
from shadowref.backends.cpu.plans.view import constant


def rows_of(src, shape, first, count, step):
    """Take `count` rows of (outer, extent, inner), from `first` on in steps."""
    view = view_of(src, shape)
    outer, row, inner = view.strides
    return view.restride(
        (shape[0], count, shape[2]), (outer, row * step, inner), first * row
    )


def cycled(src, shape, first, count):
    """Take `count` rows from `first` on, starting again whenever they run out."""
    outer, extent, inner = shape
    first %= extent
    repeats = -(-(first + count) // extent)
    if repeats > 1:
        view = view_of(src, shape)
        strides = view.strides[:1] + (0,) + view.strides[1:]
        src = view.restride((outer, repeats, extent, inner), strides)
    return rows_of(src, (outer, repeats * extent, inner), first, count, 1)


def border(node, src, shape, first, count):
    """Return `count` rows from `first` on, which lie before or after the source."""
    outer, extent, inner = shape
    if node.mode == "constant" or not count:
        return constant(node.value, node.dtype, outer * count * inner)
    if node.mode == "edge" or extent == 1:
        return rows_of(src, shape, 0 if first < 0 else extent - 1, count, 0)
    if node.mode == "wrap":
        return cycled(src, shape, first, count)
    if count < extent:  # one reflection is enough
        return rows_of(src, shape, count if first < 0 else extent - 2, count, -1)
    backwards = [rows_of(src, shape, extent - 2, extent - 2, -1)] if extent > 2 else []
    period = join([src] + backwards, outer)
    return cycled(period, (outer, 2 * extent - 2, inner), first, count)


def plan(node, src):
    if not src.size:
        return constant(node.value, node.dtype, node.size)
    src = in_row_order(src, sizes.block)
    for axis in reversed(range(node.ndim)):
        (before, after), extent = node.widths[axis], node.src.shape[axis]
        shape = prod(node.src.shape[:axis]), extent, prod(node.shape[axis + 1:])
        left = border(node, src, shape, -before, before)
        src = join([left, src, border(node, src, shape, extent, after)], shape[0])
    return src
