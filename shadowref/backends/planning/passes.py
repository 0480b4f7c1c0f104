"""Deciding what fuses and what is stored first. Both fast back ends follow this.

A *pass* computes one node into memory, and fuses everything between that node and
the tensors or earlier results below it. Fusing saves a trip through memory but
recomputes an element each time it is read, so a node gets its own pass when:

- it cannot be computed an element at a time (products, reductions, layers);
- it is read many times over and is costly;
- its values are indices, which are checked before anything is written;
- the fused tree would grow too large for the C stack or for a compiler.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shadowref.backends.planning.joins import with_joins_merged
from shadowref.backends.planning.lowering import lowered
from shadowref.backends.planning.narrowing import narrowed
from shadowref.backends.planning.tails import fuse_tails
from shadowref.core import Exp, Kind, Tensor
from shadowref.core.graph import postorder, postorder_of_all

#: The most nodes in one pass, a shared one counting once per use.
MAX_FUSED = 48
#: Storing an element and loading it again takes about as long as this many additions.
_ROUND_TRIP = 40
#: A window reuses what it has computed from the cache, but each slice of a stencil
#: computes its elements anew. So there, storing pays much sooner.
_SLICED_ROUND_TRIP = 8
#: Count at most this many re-reads, so that a very cheap node is always recomputed.
_MAX_REREADS = 8


class Epilogue(NamedTuple):
    """What a pass does with its root's elements, if it does not simply store them."""

    #: 1 to add them to the destination, and -1 to subtract them from it.
    sign: int = 0
    #: The transposes and reshapes above the root, if it writes through them.
    views: Exp | None = None
    #: The order of the destination's axes in which the elements then come.
    axes: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Pass:
    """One trip over the elements of ``root``."""

    root: Exp
    #: Why it is not fused into its readers.
    reason: str
    #: The nodes that it computes, each after its operands and ``root`` last.
    fused: list[Exp]
    #: The tensors and earlier passes' nodes that it reads.
    inputs: list[Exp]
    #: Which result it gives, or ``None`` if it fills a temporary.
    result: int | None = None
    epilogue: Epilogue = Epilogue()  # noqa: RUF009

    @property
    def gives(self) -> Exp:
        """The node whose elements end up in memory."""
        return self.root if self.epilogue.views is None else self.epilogue.views


def plan_passes(roots: Sequence[Exp]) -> list[Pass]:
    """Return the passes that compute ``roots``, in the order in which they run."""
    roots = with_joins_merged(roots)
    nodes = postorder_of_all(roots)
    if any(node._is_composite for node in nodes):
        nodes = postorder_of_all(roots := lowered(nodes, roots))
    stored, cost = _choose_stored(nodes, roots)
    # Under a small slice of a vast source, stacked windows seem to overlap too little
    # to be stored, and their costs multiply. Narrowing shows the overlap.
    wasteful = bool(stored) or cost > _ROUND_TRIP**2
    if wasteful and any(map(_reads_little, nodes)):
        roots = narrowed(nodes, roots)
        stored, _ = _choose_stored(nodes := postorder_of_all(roots), roots)
    fuse_tails(nodes, stored, set(roots))
    results: dict[Exp, int] = {}
    copies = []
    for number, root in enumerate(roots):
        reason = "the result" if len(roots) == 1 else f"result {number + 1}"
        if root in results or isinstance(root, Tensor):
            copies.append(copying(root, number, reason))
        else:
            results[root], stored[root] = number, reason
    ends = [node for node in nodes if node in stored]
    return [_gather(node, stored, results.get(node)) for node in ends] + copies


def copying(node: Exp, result: int, reason: str = "the result") -> Pass:
    """Return the pass that copies a tensor, or a node that is stored already."""
    return Pass(node, reason, [], [node], result)


def _reads_little(node: Exp) -> bool:
    """Tell whether a slice or a crop leaves out half of its source, or more."""
    return node._is_a_part and 2 * node.size <= node._operands[0].size


def _choose_stored(
    nodes: list[Exp], roots: Sequence[Exp]
) -> tuple[dict[Exp, str], float]:
    """Work upwards. Return why each stored node is, and the costliest root's cost."""
    results = set(roots)
    reads: dict[Exp, float] = {}  # counted only once some node turns out costly
    stored: dict[Exp, str] = {}
    cost: dict[Exp, float] = {}
    weight: dict[Exp, int] = {}  # the nodes that fuse into it
    dearest = 0.0
    sliced: dict[Exp, int] = defaultdict(int)  # the elements that slices take of each
    for node in nodes:
        if node._is_a_part:
            sliced[node._operands[0]] += node.size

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
        while (below := node._nested([weight[e] for e in operands])) >= MAX_FUSED:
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
        if node in results:  # it will be in memory, so its readers take it from there
            dearest, cost[node], weight[node] = max(dearest, cost[node]), 0, 1
        elif (sliced[node] / (node.size or 1) - 1) * cost[node] > _SLICED_ROUND_TRIP:
            store(node, "overlapping slices of it are read")
        elif _MAX_REREADS * cost[node] > _ROUND_TRIP:
            reads = reads or _count_reads(nodes, roots)
            if (reads[node] / (node.size or 1) - 1) * cost[node] > _ROUND_TRIP:
                store(node, "it is costly and read more than once")
    return stored, dearest


def _count_reads(nodes: list[Exp], roots: Sequence[Exp]) -> dict[Exp, float]:
    """Estimate the reads of each node, if its readers compute each element once."""
    reads: dict[Exp, float] = defaultdict(float, {root: root.size for root in roots})
    for node in reversed(nodes):
        computed = (
            node.size if node.kind is Kind.COMPLEX else min(reads[node], node.size)
        )
        for operand, each in zip(node._operands, node._fan_in(), strict=True):
            reads[operand] += computed * each
    return reads


def _gather(root: Exp, stored: dict[Exp, str], result: int | None) -> Pass:
    """Collect the nodes that fuse into ``root``, and what they read."""

    def is_input(node: Exp) -> bool:
        return isinstance(node, Tensor) or (node in stored and node is not root)

    nodes = postorder(root, lambda node: () if is_input(node) else node._operands)
    fused = [node for node in nodes if not is_input(node)]
    return Pass(root, stored[root], fused, list(filter(is_input, nodes)), result)
