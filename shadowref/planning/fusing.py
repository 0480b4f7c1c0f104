"""Cutting a graph into passes. Both fast back ends follow this.

A *pass* computes one node into memory, and fuses everything between that node and the
tensors or earlier results below it.
"""

from collections import defaultdict
from dataclasses import replace

from shadowref.core import Exp, Tensor, ops
from shadowref.core.families import MultiOutputExp, ProductExp, UpdatingExp, step_of
from shadowref.core.graph import postorder
from shadowref.core.tracking.regions import APART, SAME
from shadowref.planning.aliasing import Aliasing
from shadowref.planning.epilogues import (
    attach_epilogues,
    write_through_reshapes,
    write_through_views,
)
from shadowref.planning.graph import Graph, Pass
from shadowref.planning.storing import choose_stored

_SIGNS = {ops.plus: 1, ops.minus: -1}


def fuse(graph: Graph) -> Graph:
    """Add the passes. Only the last writes a target, so a refusal spares it."""
    if graph.aliasing is None:
        return replace(graph, passes=write_through_reshapes(_passes(graph)))
    if passes := _accumulating(graph, graph.aliasing) or _in_place(
        graph, graph.aliasing
    ):
        return replace(graph, passes=passes)
    *earlier, last = passes = _passes(graph)
    if not graph.aliasing.allows_writing(last.fused, last.inputs):
        aside = replace(last, result=None, reason="it reads what it is to overwrite")
        passes = [*earlier, aside, Pass(last.gives, "the result", [], [last.gives], 0)]
    return replace(graph, passes=passes)


def _accumulating(graph: Graph, aliasing: Aliasing) -> list[Pass] | None:
    """Plan ``t + product``, going into ``t``, as a product that adds itself to it."""
    (root,) = graph.roots
    step = step_of(root)
    if step is None or step not in _SIGNS:
        return None
    base, term = root._operands
    fits = (term.shape, term.dtype) == (root.shape, root.dtype)
    if not (isinstance(term, ProductExp) and fits and aliasing.of(base) == SAME):
        return None
    *earlier, last = _passes(graph.with_roots([term]))
    if any(aliasing.of(node) != APART for node in last.inputs):
        return None
    return [*earlier, replace(last, sign=_SIGNS[step])]


def _in_place(graph: Graph, aliasing: Aliasing) -> list[Pass] | None:
    """Plan an update of ``t``, going into ``t``, to write only what changes."""
    (root,) = graph.roots
    if not (isinstance(root, UpdatingExp) and aliasing.of(root._operands[0]) == SAME):
        return None
    base, *others = root._operands
    # An operand that reads the destination is computed before anything is written.
    early = {
        e: ops.identity(e)
        for e in others
        if any(aliasing.of(node) != APART for node in postorder(e))
    }
    root = root._over(base, *(early.get(e, e) for e in others))
    reasons = dict.fromkeys(early.values(), "it reads what is to be overwritten")
    *earlier, last = _passes(graph.with_roots([root]), reasons)
    return [*earlier, replace(last, is_in_place=True)]


def _passes(graph: Graph, also_stored: dict[Exp, str] | None = None) -> list[Pass]:
    stored = choose_stored(graph)[0] | (also_stored or {})
    siblings = _siblings(graph)
    attach_epilogues(graph, stored, {e for group in siblings for e in group})
    stored |= {e: "the same kernel gives it" for _, *rest in siblings for e in rest}
    results: dict[Exp, int] = {}
    copies = []
    for number, root in enumerate(graph.roots):
        reason = "the result" if len(graph.roots) == 1 else f"result {number + 1}"
        if root in results or isinstance(root, Tensor):  # it is in memory already
            copies.append(Pass(root, reason, [], [root], number))
        else:
            results[root], stored[root] = number, reason
    passes = {e: _gather(e, stored, results.get(e)) for e in graph.nodes if e in stored}
    for first, *others in siblings:
        passes[first] = replace(passes[first], siblings=tuple(map(passes.pop, others)))
    return write_through_views([*passes.values(), *copies])


def _siblings(graph: Graph) -> list[list[Exp]]:
    """Find the outputs that one kernel can give together."""
    kernels: dict[object, dict[str, Exp]] = defaultdict(dict)
    for node in graph.nodes:
        if isinstance(node, MultiOutputExp) and node.size and node._is_built_in:
            kernels[node._kernel()].setdefault(node._output, node)
    return [list(outputs.values()) for outputs in kernels.values() if len(outputs) > 1]


def _gather(root: Exp, stored: dict[Exp, str], result: int | None) -> Pass:
    """Collect the nodes that fuse into ``root``, and what they read."""

    def is_input(node: Exp) -> bool:
        return isinstance(node, Tensor) or (node in stored and node is not root)

    nodes = postorder(root, lambda node: () if is_input(node) else node._operands)
    fused = [node for node in nodes if not is_input(node)]
    return Pass(root, stored[root], fused, list(filter(is_input, nodes)), result)
