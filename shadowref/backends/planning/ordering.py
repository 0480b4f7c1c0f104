"""Walking a pass's axes in the order in which they lie in memory.

Plans go through elements in row-major order. In a Fortran-order or channels-last array
that uses a sliver of each cache line. But maps do not mind the order of their axes, so
a pass of maps, or a reduction of them, can be rewritten with every array transposed.
"""

import math
from dataclasses import replace

from shadowref.backends.planning.passes import Pass
from shadowref.core import Exp, Kind, Placeholder
from shadowref.core.graph import postorder

Order = tuple[int, ...]
Inputs = dict[Exp, Placeholder]

#: Sixteen rows of this many elements fit the L2 cache.
_MAX_TILE_WIDTH = 2**14


def in_memory_order(
    work: Pass, inputs: Inputs, out: Placeholder
) -> tuple[Pass, Inputs, Placeholder]:
    """Return an equal pass with its inputs and its output, which may be the same."""
    root, axes = work.root, work.root._reduced_axes()
    is_reduction = axes is not None and bool(work.fused)
    top = root._operands[0] if is_reduction else root
    body = work.fused[:-1] if is_reduction else work.fused
    if top.ndim < 2 or not top.size or not all(_can_permute(n, top) for n in body):
        return work, inputs, out
    unchanged = tuple(range(top.ndim))
    arrays = _whole_arrays(_permuted(top, unchanged, inputs))
    if is_reduction:  # it writes little
        order = _order_of(arrays[0]) if arrays else unchanged
    elif out.device == "cpu":
        order = _order_for_caches(arrays, out)
    else:  # the GPU transposes in tiles as it reads
        order = _order_of(out)
    if order == unchanged:
        return work, inputs, out
    root = _permuted(top, order, inputs)
    if axes is not None and is_reduction:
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


def _can_permute(node: Exp, top: Exp) -> bool:
    is_transpose = bool(node._source_axes()) and node.ndim == top.ndim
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
    written = _order_of(out)
    across = _innermost(out)
    others = [array for array in arrays if _innermost(array) not in (across, None)]
    if not others or across is None:
        return written
    read, down = _order_of(others[0]), _innermost(others[0]) or 0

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


def _order_of(array: Placeholder) -> Order:
    """Sort the axes from the longest step down. Those that never step stay put."""
    steps = [abs(stride) for stride in array._layout.strides]
    moving = [a for a, extent in enumerate(array.shape) if extent > 1 and steps[a]]
    by_step = iter(sorted(moving, key=lambda axis: -steps[axis]))
    return tuple(next(by_step) if a in moving else a for a in range(array.ndim))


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
    if axes := node._source_axes():
        return _permuted(node._operands[0], tuple(axes[a] for a in order), inputs)
    operands = [_permuted(operand, order, inputs) for operand in node._operands]
    shape = (1,) * missing + node.shape
    return node._over(
        *operands, shape=tuple(shape[a] for a in order) if node.ndim else ()
    )
