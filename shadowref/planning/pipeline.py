"""The planner's steps, in order."""

from collections.abc import Callable, Iterator

from shadowref.planning.allocating import allocate
from shadowref.planning.fusing import fuse
from shadowref.planning.graph import Graph
from shadowref.planning.hoisting import hoist
from shadowref.planning.layouts import choose_layouts
from shadowref.planning.lowering import lower
from shadowref.planning.merging import merge
from shadowref.planning.narrowing import narrow
from shadowref.planning.packing import pack

#: Layouts come after fusing, because only then is it known which nodes are in memory.
STEPS: dict[str, Callable[[Graph], Graph]] = {
    "lower": lower,
    "merge": merge,
    "narrow": narrow,
    "pack": pack,
    "hoist": hoist,
    "fuse": fuse,
    "layouts": choose_layouts,
    "allocate": allocate,
}


def stages(graph: Graph) -> Iterator[tuple[str, Graph]]:
    """Take each step, and yield its name with the graph that it leaves."""
    for name, step in STEPS.items():
        graph = step(graph)
        yield name, graph
