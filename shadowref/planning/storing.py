"""Deciding which nodes are stored. The rest are fused into the nodes that read them.

Fusing saves a trip through memory but recomputes an element each time it is read, so a
node is stored when:

- it cannot be computed an element at a time (products, reductions, layers);
- it is read many times over and is costly;
- its values are indices, which are checked before anything is written;
- the fused tree would grow too large for the C stack or for a compiler;
- it is a large tree, and several readers would each need a copy of its code.
"""

from collections import Counter, defaultdict
from functools import cached_property

from shadowref.core import Exp, Kind, Tensor
from shadowref.core.families import JoiningExp, SlicingExp, indices_of
from shadowref.planning.graph import Graph

#: The most nodes that are nested in one another, a shared one counting once per use.
MAX_FUSED = 48
#: A join of more parts than this does not nest them, but takes them one by one.
MAX_NESTED_PARTS = 8
#: Storing an element and loading it again takes about as long as this many additions.
ROUND_TRIP = 40
#: A window reuses what it has computed from the cache, but each slice of a stencil
#: computes its elements anew. So there, storing pays much sooner.
_SLICED_ROUND_TRIP = 8
#: Count at most this many re-reads, so that a very cheap node is always recomputed.
_MAX_REREADS = 8


def choose_stored(graph: Graph) -> tuple[dict[Exp, str], float]:
    """Return why each stored node is, and the cost of the dearest root's elements."""
    choice = _Choice(graph)
    for node in graph.nodes:
        choice.visit(node)
    return choice.stored, choice.dearest


class _Choice:
    """Works upwards, keeping three measures of the tree that fuses into each node."""

    def __init__(self, graph: Graph) -> None:
        self.stored: dict[Exp, str] = {}
        self.dearest = 0.0
        self._graph, self._results = graph, set(graph.roots)
        #: Additions for each element; the nodes that nest; and all the nodes.
        self._cost: dict[Exp, float] = {}
        self._nested: dict[Exp, int] = {}
        self._size: dict[Exp, int] = {}
        #: How many elements slices take of each node.
        self._sliced: dict[Exp, int] = defaultdict(int)
        for node in graph.nodes:
            if isinstance(node, SlicingExp):
                self._sliced[node.src] += node.size

    def visit(self, node: Exp) -> None:
        """Decide for a node whose operands have been visited."""
        operands = node._operands
        self._cost[node], self._nested[node], self._size[node] = node._cost(), 1, 1
        if not operands:  # a tensor, a scalar or a range
            return
        for indices in indices_of(node):
            self._store(indices.operand, "its values are indices, checked first")
        nested = self._limit_nesting(node)
        if node.kind is Kind.COMPLEX:
            self._store(node, "it needs a pass of its own")
            return
        self._nested[node] += nested
        for operand, fan_in in zip(operands, node._fan_in(), strict=True):
            self._cost[node] += fan_in * self._cost[operand]
            self._size[node] += self._size[operand]
        if node in self._results:  # so its readers take it from memory
            self.dearest = max(self.dearest, self._cost[node])
            self._make_a_leaf(node)
        elif reason := self._reason_to_store(node):
            self._store(node, reason)

    def _limit_nesting(self, node: Exp) -> int:
        """Store the largest operands, until few enough nodes nest. Count those."""
        operands, nested = node._operands, self._nested
        is_wide = isinstance(node, JoiningExp) and len(operands) > MAX_NESTED_PARTS
        total = sum([nested[operand] for operand in operands])
        if total >= MAX_FUSED:
            for operand in sorted(operands, key=lambda e: -nested[e]):
                counted = (
                    nested[operand]
                    if is_wide
                    else sum(map(nested.__getitem__, operands))
                )
                if counted >= MAX_FUSED and nested[operand] > 1:
                    self._store(operand, "the tree is too large to fuse whole")
        return (max if is_wide else sum)([nested[operand] for operand in operands])

    def _reason_to_store(self, node: Exp) -> str | None:
        cost, size = self._cost[node], node.size or 1
        if (self._sliced[node] / size - 1) * cost > _SLICED_ROUND_TRIP:
            return "overlapping slices of it are read"
        is_costly = _MAX_REREADS * cost > ROUND_TRIP
        if is_costly and (self._reads[node] / size - 1) * cost > ROUND_TRIP:
            return "it is costly and read more than once"
        if self._size[node] > MAX_FUSED and self._readers[node] > 1:
            return "it joins many parts, and is read more than once"
        return None

    def _store(self, node: Exp, reason: str) -> None:
        if node not in self.stored and not isinstance(node, Tensor):
            self.stored[node] = reason
            self._make_a_leaf(node)

    def _make_a_leaf(self, node: Exp) -> None:
        self._cost[node], self._nested[node], self._size[node] = 0, 1, 1

    @cached_property
    def _readers(self) -> Counter[Exp]:
        return Counter(self._graph.edges())

    @cached_property
    def _reads(self) -> dict[Exp, float]:
        """Estimate the reads of each node, if its readers compute each element once."""
        reads: dict[Exp, float] = defaultdict(float, {e: e.size for e in self._results})
        for node in reversed(self._graph.nodes):
            is_whole = node.kind is Kind.COMPLEX
            computed = node.size if is_whole else min(reads[node], node.size)
            for operand, each in zip(node._operands, node._fan_in(), strict=True):
                reads[operand] += computed * each
        return reads
