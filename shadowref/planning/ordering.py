"""Walking a pass's axes in the order in which they lie in memory.

Plans go through elements in row-major order. In a Fortran-order or channels-last array
that uses a sliver of each cache line. But maps do not mind the order of their axes, so
a pass of maps, or a reduction of them, can be rewritten with every array transposed.
"""

import math
from dataclasses import replace

from shadowref.core import Exp, Kind, Placeholder
from shadowref.core.families import ReducingExp, TransposingExp
from shadowref.core.graph import postorder
from shadowref.core.layout import Layout
from shadowref.planning.graph import Pass

Order = tuple[int, ...]
Inputs = dict[Exp, Placeholder]

#: Sixteen rows of this many elements fit the L2 cache.
_MAX_TILE_WIDTH = 2**14


def in_memory_order(
    work: Pass, inputs: Inputs, out: Placeholder
) -> tuple[Pass, Inputs, Placeholder]:
    """Return an equal pass with its inputs and its output, which may be the same."""
    if not walks_freely(work):
        return work, inputs, out
    top = _walked(work)
    unchanged = tuple(range(top.ndim))
    arrays = _whole_arrays(_permuted(top, unchanged, inputs))
    if top is not work.root:  # a reduction writes little
        order = order_of(arrays[0]._layout) if arrays else unchanged
    elif out.device == "cpu":
        order = _order_for_caches(arrays, out)
    else:  # the GPU transposes in tiles as it reads
        order = order_of(out._layout)
    if order == unchanged:
        return work, inputs, out
    root = _permuted(top, order, inputs)
    if isinstance(work.root, ReducingExp) and work.fused:
        axes = work.root.axes
        root = work.root._reducing(root, tuple(sorted(map(order.index, axes))))
        if out.ndim < top.ndim:
            out = out._view(
                (*(None if a in axes else slice(None) for a in unchanged), ...)
            )
    nodes = postorder(root)
    leaves: Inputs = {node: node for node in nodes if isinstance(node, Placeholder)}
    fused = [node for node in nodes if node not in leaves]
    new = replace(work, root=root, fused=fused, inputs=list(leaves))
    return new, leaves, out._transposed(order)


def walks_freely(work: Pass) -> bool:
    """Tell whether a pass may walk its axes in any order."""
    top = _walked(work)
    body = work.fused if top is work.root else work.fused[:-1]
    return top.ndim > 1 and top.size > 0 and all(_can_permute(e, top) for e in body)


def reading_order(work: Pass, inputs: Inputs) -> Order | None:
    """Return the order in which all of a pass's arrays lie, if it may walk in that."""
    if not walks_freely(work):
        return None
    top = _walked(work)
    arrays = _whole_arrays(_permuted(top, tuple(range(top.ndim)), inputs))
    orders = {order_of(array._layout) for array in arrays}
    return orders.pop() if len(orders) == 1 else None


def _walked(work: Pass) -> Exp:
    """Return the node whose elements a pass goes through."""
    reduces = isinstance(work.root, ReducingExp) and work.fused
    return work.root._operands[0] if reduces else work.root


def _can_permute(node: Exp, top: Exp) -> bool:
    is_transpose = isinstance(node, TransposingExp) and node.ndim == top.ndim
    return node.kind is Kind.MAPPER or is_transpose


def _whole_arrays(root: Exp) -> list[Placeholder]:
    """List the tensors under ``root`` that are not broadcast."""
    leaves = (node for node in postorder(root) if isinstance(node, Placeholder))
    return [leaf for leaf in leaves if leaf.shape == root.shape]


def _order_for_caches(arrays: list[Placeholder], out: Placeholder) -> Order:
    """Choose between the destination's order and that of the sources which differ.

    One side is then transposed. That is quick if a tile holds a few steps of that
    side's innermost axis, and so uses whole cache lines of it.
    """
    written = order_of(out._layout)
    across = _innermost(out)
    others = [array for array in arrays if _innermost(array) not in (across, None)]
    if not others or across is None:
        return written
    read, down = order_of(others[0]._layout), _innermost(others[0]) or 0

    def fits(order: Order, axis: int) -> bool:
        after = order[order.index(axis) + 1 :]
        return math.prod(out.shape[a] for a in after) <= _MAX_TILE_WIDTH

    transposed = sum(array.dtype.itemsize for array in others)
    kept = sum(array.dtype.itemsize for array in [out, *arrays]) - transposed
    prefers_read = transposed > kept or not fits(written, down)
    if prefers_read and fits(read, across):
        return read
    if fits(written, down):
        return written
    # Both are far from innermost on the other side, so bring the two together.
    pair = sorted((down, across), key=lambda axis: -out.shape[axis])
    return (*(axis for axis in written if axis not in pair), *pair)


def _innermost(array: Placeholder) -> int | None:
    """Return the axis along which neighbours lie closest."""
    steps = zip(array._layout.strides, array.shape, strict=True)
    moving = {axis: abs(step) for axis, (step, n) in enumerate(steps) if step and n > 1}
    return min(moving, key=moving.__getitem__, default=None)


def order_of(array: Layout) -> Order:
    """Sort the axes from the longest step down. Those that never step stay put."""
    steps = [abs(stride) for stride in array.strides]
    moving = [a for a, extent in enumerate(array.shape) if extent > 1 and steps[a]]
    by_step = iter(sorted(moving, key=lambda axis: -steps[axis]))
    return tuple(next(by_step) if a in moving else a for a in range(len(steps)))


def _permuted(node: Exp, order: Order, inputs: Inputs) -> Exp:
    """Transpose a tree of maps at its leaves. A pass is small enough to recurse on."""
    missing = len(order) - node.ndim  # as broadcasting would supply them
    if node in inputs:
        leaf = inputs[node]
        return (
            leaf._view((*[None] * missing, ...))._transposed(order)
            if node.ndim
            else leaf
        )
    if not node._operands:
        return node
    if isinstance(node, TransposingExp):
        axes = node._source_axes
        return _permuted(node._operands[0], tuple(axes[a] for a in order), inputs)
    operands = [_permuted(operand, order, inputs) for operand in node._operands]
    shape = (1,) * missing + node.shape
    return node._over(
        *operands, shape=tuple(shape[a] for a in order) if node.ndim else ()
    )
