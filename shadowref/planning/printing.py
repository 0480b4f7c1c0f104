"""A graph as text: a line for each node, grouped into passes once it has those."""

from collections.abc import Iterable, Iterator

from shadowref.core import Exp
from shadowref.core.graph import describe
from shadowref.planning.graph import Graph, Pass, Step


def text_of(graph: Graph) -> str:
    """Number the nodes, and write each as a function of the numbers of its operands."""
    return "\n".join(_Printer(graph).lines())


def layout_name(graph: Graph, work: Pass) -> str:
    """Name the order of the axes of a pass's temporary."""
    order = graph.orders.get(work.gives)
    return "row-major" if order is None else f"axes in the order {order}"


class _Printer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names = {node: f"%{n}" for n, node in enumerate(graph.nodes)}

    def lines(self) -> Iterator[str]:
        graph = self._graph
        fused = {e for work in graph.passes for one in work.outputs for e in one.fused}
        read = {node for work in graph.passes for node in work.inputs}
        stored = {work.gives for work in graph.passes if work.fused}
        shown = read - stored - fused if graph.passes else self._names
        yield from (self._line(node) for node in graph.nodes if node in shown)
        for number, work in enumerate(graph.passes):
            step = graph.steps[number] if graph.steps else None
            yield f"pass {number + 1}: {self._destinations(work, step)}"
            nodes = [*work.fused, *(sibling.root for sibling in work.siblings)]
            yield from (f"  {self._line(node)}" for node in nodes)
        yield f"return {self._listed(graph.roots)}"

    def _line(self, node: Exp) -> str:
        line = f"{self._names[node]} = {describe(node)}"
        if node in self._graph.prepared:
            return f"{line}, prepared by {self._graph.prepared[node]._label()}"
        return f"{line} of {self._listed(node._operands)}" if node._operands else line

    def _listed(self, nodes: Iterable[Exp]) -> str:
        return ", ".join(self._names[node] for node in nodes)

    def _destinations(self, work: Pass, step: Step | None) -> str:
        clauses = []
        for number, output in enumerate(work.outputs):
            clause = f"stores {self._names[output.gives]}"
            if step is not None:
                clause += f" in buffer {step.outs[number]._buffer}"
            if output.gives in self._graph.orders:
                clause += f" with {layout_name(self._graph, output)}"
            clauses.append(clause)
        spent = [] if step is None else step.spent
        return ", ".join(clauses + [f"frees buffer {buffer}" for buffer in spent])
