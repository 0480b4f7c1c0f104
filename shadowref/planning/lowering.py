"""Replacing each composite node, such as a batch norm, by its formula."""

from shadowref.core import Exp
from shadowref.core.families import CompositeExp, DecodingExp, ProductExp
from shadowref.planning.folders import module_beside
from shadowref.planning.graph import Graph


def lower(graph: Graph) -> Graph:
    """Return a graph in which the fast back ends have code for every node."""
    if graph.packs and any(isinstance(node, DecodingExp) for node in graph.nodes):
        graph = graph.rewritten(_over_codes)
    return graph.rewritten(_lowered)


def _over_codes(node: Exp, copy: Exp) -> Exp:
    return copy._over_codes() if isinstance(copy, ProductExp) else copy


def _lowered(node: Exp, copy: Exp) -> Exp:
    if not isinstance(node, CompositeExp):
        return copy
    formula: Exp = module_beside(node, "formula", "cython").formula(copy)
    return formula
