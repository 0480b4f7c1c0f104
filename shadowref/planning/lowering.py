"""Replacing each composite node, such as a batch norm, by its formula."""

from shadowref.core import Exp
from shadowref.core.families import CompositeExp
from shadowref.core.graph import over_copies
from shadowref.planning.folders import module_beside
from shadowref.planning.graph import Graph


def lower(graph: Graph) -> Graph:
    """Return a graph in which the fast back ends have code for every node."""
    copies: dict[Exp, Exp] = {}
    for node in graph.nodes:
        copy = over_copies(node, copies)
        if isinstance(node, CompositeExp):
            copy = module_beside(node, "formula", "cython").formula(copy)
        if copy is not node:
            copies[node] = copy
    return graph.with_copies(copies)
