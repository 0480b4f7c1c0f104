"""``Program``: a graph that has been planned, and what a back end does with one."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from shadowref.core import DType, Exp
from shadowref.core.layout import Layout
from shadowref.planning.graph import Graph
from shadowref.planning.pipeline import STEPS
from shadowref.planning.structure import template

_LARGE_GRAPH = 2**12


class Extra(NamedTuple):
    """A temporary that a back end needs inside one pass."""

    purpose: str
    dtype: DType
    size: int
    #: Whether it is a whole operand, and so takes a trip through memory of its own.
    is_a_pass: bool


class Wiring(NamedTuple):
    """Where a program's arguments are, in the longer lists that ``compile`` keeps."""

    #: For each buffer, the place of an address, and an offset from it in bytes.
    buffers: list[tuple[int, int]]
    #: For each number, its place.
    numbers: list[int]

    def picked(
        self, addresses: list[int], numbers: list[Any]
    ) -> tuple[list[int], list[Any]]:
        """Take the program's own arguments out of those lists."""
        own = [addresses[place] + offset for place, offset in self.buffers]
        return own, [numbers[place] for place in self.numbers]


class Executable(Protocol):
    """A program that one back end has made ready. Any threads may run it at once."""

    def run(
        self, addresses: list[int], numbers: list[Any], wiring: Wiring | None = None
    ) -> None:
        """Fill the results. Bad indices are refused before any is written."""


class Machine(Protocol):
    """What a fast back end does with a program. Neither method computes any of it."""

    #: Whether its products take packed operands. See ``packing.py``.
    packs: bool

    def build(self, program: "Program") -> Executable:
        """Make it ready to run, or raise ``BackendError`` if a node has no kernel."""

    def extras(self, program: "Program") -> list[list[Extra]]:
        """List the temporaries that each pass makes for itself."""


class Program:
    """What the back ends need of a graph that has been through every step."""

    def __init__(self, graph: Graph) -> None:
        self.given, self.steps = graph.given, graph.steps
        #: The formulas of its last given buffers, which depend only on constants.
        self.prepared = list(graph.prepared.values())
        #: Its nodes, and the bytes of any tables that a back end makes for it.
        self.size, self.table_bytes = len(graph.nodes), 0


def program_of(
    roots: Sequence[Exp],
    device: str,
    target: Layout | None = None,
    relations: Sequence[int] = (),
    *,
    packs: bool = False,
) -> Program:
    """Plan some expressions without their data. The arguments are ``Graph.of``'s."""
    graph = Graph.of(template(roots), device, target, relations, packs=packs)
    for step in STEPS.values():
        graph = step(graph)
    return Program(graph)


@contextmanager
def collector_paused(nodes: int) -> Iterator[None]:
    """Keep Python's cycle collector from running while a large graph is planned.

    It would visit all the graph's objects again and again as they grow, and find no
    garbage. With 100,000 nodes, that takes as long as the planning itself.
    """
    is_ours = nodes >= _LARGE_GRAPH and gc.isenabled()
    if is_ours:
        gc.disable()
    try:
        yield
    finally:
        if is_ours:
            gc.enable()
