"""Deciding what fuses and what is stored first. Both fast back ends follow this.

A *pass* computes one node into memory, and fuses everything between that node and
the tensors or earlier results below it. Fusing saves a trip through memory but
recomputes an element each time it is read, so a node gets its own pass when:

- it cannot be computed an element at a time (products, reductions, softmax);
- it is read many times over and is costly;
- its values are indices, which are checked before anything is written;
- the fused tree would grow too large for the C stack or for a compiler.
"""

from collections import defaultdict
from dataclasses import dataclass

from shadowref.backends.narrowing import narrowed
from shadowref.core import Exp, Kind, Tensor
from shadowref.core.graph import postorder

#: The most nodes in one pass, a shared one counting once per use.
MAX_FUSED = 48
#: Storing an element and loading it again takes about as long as this many additions.
_ROUND_TRIP = 40
#: Rereads beyond this many do not count, so that a trifle is never given a pass.
_MAX_REREADS = 8


@dataclass
class Pass:
    """One trip over the elements of ``root``."""

    root: Exp
    #: Why it is not fused into its readers.
    reason: str
    #: The nodes that it computes, each after its operands and ``root`` last.
    fused: list[Exp]
    #: The tensors and earlier results that it reads.
    inputs: list[Exp]
    #: If it writes through transposes and reshapes above it: the order of the
    #: destination's axes in which ``root``'s elements come.
    out_axes: tuple[int, ...] | None = None


def plan_passes(root: Exp) -> list[Pass]:
    """Return the passes that compute ``root``, in the order in which they run."""
    nodes = postorder(root)
    stored, cost = _choose_stored(nodes)
    # Under a small slice of a vast source, stacked windows seem to overlap too little
    # to be stored, and their costs multiply. Narrowing shows the overlap.
    wasteful = bool(stored) or cost > _ROUND_TRIP**2
    if wasteful and any(node._discards_most() for node in nodes):
        root = narrowed(nodes)
        stored, _ = _choose_stored(nodes := postorder(root))
    stored[root] = "the result"
    if len(stored) == 1:  # the usual case needs no second walk
        return [_as_pass(nodes, stored)]
    passes = [_gather(node, stored) for node in nodes if node in stored]
    if len(passes) > 1 and (axes := _written_through(*passes[-2:])) is not None:
        names = " and ".join(node._label() for node in passes.pop().fused)
        passes[-1].reason, passes[-1].out_axes = f"the result, by way of {names}", axes
    return passes


def _written_through(product: Pass, last: Pass) -> tuple[int, ...] | None:
    """Spot ``transpose(reshape(product))``, which is how a convolution ends.

    A product of lazy operands is finished in panels anyway, so each panel can go
    straight to its place in the destination.
    """
    lazy = any(node._rearranges() is None for node in product.fused[:-1])
    if not (product.root._adds_in_place and lazy and last.fused):
        return None
    order, reshaped = tuple(range(last.root.ndim)), False
    for node in reversed(last.fused):
        axes = node._rearranges()
        if axes is None or (axes and reshaped):
            return None
        reshaped = reshaped or not axes
        if axes:
            order = tuple(order[axes.index(axis)] for axis in range(len(axes)))
    return order


def _choose_stored(nodes: list[Exp]) -> tuple[dict[Exp, str], float]:
    """Work upwards. Return why each stored node is, and the cost of the last node."""
    reads: dict[Exp, float] = {}  # counted only once some node turns out costly
    stored: dict[Exp, str] = {}
    cost: dict[Exp, float] = {}
    weight: dict[Exp, int] = {}

    def store(node: Exp, reason: str) -> None:
        if node not in stored and not isinstance(node, Tensor):
            stored[node], cost[node], weight[node] = reason, 0, 1

    for node in nodes:
        operands = node._operands
        if not operands:  # a tensor, a scalar or a range
            weight[node], cost[node] = 1, node._cost()
            continue
        for _, operand, _ in node._index_operands():
            store(operand, "its values are indices, checked first")
        while (below := sum(map(weight.__getitem__, operands))) >= MAX_FUSED:
            largest = max(operands, key=weight.__getitem__)
            if weight[largest] == 1:
                break
            store(largest, "the tree is too large to fuse whole")
        if node.kind is Kind.COMPLEX:
            store(node, "it needs a pass of its own")
            continue
        weight[node], cost[node] = 1 + below, node._cost()
        for operand, fan_in in zip(operands, node._fan_in(), strict=True):
            cost[node] += fan_in * cost[operand]
        if _MAX_REREADS * cost[node] > _ROUND_TRIP and node is not nodes[-1]:
            reads = reads or _count_reads(nodes)
            if (reads[node] / (node.size or 1) - 1) * cost[node] > _ROUND_TRIP:
                store(node, "it is costly and read more than once")
    return stored, cost[nodes[-1]]


def _count_reads(nodes: list[Exp]) -> dict[Exp, float]:
    """Estimate the reads of each node, if its readers compute each element once."""
    reads: dict[Exp, float] = defaultdict(float, {nodes[-1]: nodes[-1].size})
    for node in reversed(nodes):
        computed = (
            node.size if node.kind is Kind.COMPLEX else min(reads[node], node.size)
        )
        for operand, each in zip(node._operands, node._fan_in(), strict=True):
            reads[operand] += computed * each
    return reads


def _gather(root: Exp, stored: dict[Exp, str]) -> Pass:
    def operands(node: Exp) -> tuple[Exp, ...]:
        return () if node in stored and node is not root else node._operands

    return _as_pass(postorder(root, operands), stored)


def _as_pass(nodes: list[Exp], stored: dict[Exp, str]) -> Pass:
    """Sort the nodes of one pass, its root last, into those computed and those read."""
    root = nodes[-1]
    step = Pass(root, stored[root], [], [])
    for node in nodes:
        is_input = isinstance(node, Tensor) or (node in stored and node is not root)
        (step.inputs if is_input else step.fused).append(node)
    return step
