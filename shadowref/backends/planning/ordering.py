"""Walking a pass's axes in the order in which they lie in memory.

Plans go through elements in row-major order. In a Fortran-order or channels-last array
that uses a sliver of each cache line. But maps do not mind the order of their axes, so
a pass of maps, or a reduction of them, can be rewritten with every array transposed.
"""

from dataclasses import replace

from shadowref.backends.planning.passes import Pass
from shadowref.core import Exp, Kind, Placeholder
from shadowref.core.graph import postorder

Order = tuple[int, ...]
Inputs = dict[Exp, Placeholder]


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
    # Scattered writes cost more than scattered reads, but a reduction writes little.
    leader = _largest(_permuted(top, unchanged, inputs)) if is_reduction else out
    order = unchanged if leader is None else _order_of(leader)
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


def _largest(root: Exp) -> Placeholder | None:
    leaves = [node for node in postorder(root) if isinstance(node, Placeholder)]
    leader = max(leaves, key=lambda leaf: leaf.size, default=None)
    return leader if leader is not None and leader.shape == root.shape else None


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
