"""Arranging operands as the CPU's product kernel reads them fastest.

That kernel takes its weights in *panels* of 64 columns, and images *channels-last*:
with each pixel's channels side by side. Both are written here as ordinary transposes.
Those of constant weights are then hoisted. Those of images cancel along a chain of
convolutions, pools and maps, so that only the chain's two ends are transposed.
"""

from collections.abc import Container, Sequence

from shadowref.core import Exp
from shadowref.core.families import ElementwiseExp, FilteringExp, ImageExp, ProductExp
from shadowref.core.graph import over_copies
from shadowref.planning.graph import Graph
from shadowref.planning.hoisting import affordable, constant_nodes, fits
from shadowref.planning.merging import merge

#: So many convolutions of any kind repay transposing the two ends of their chain.
_LONG_CHAIN = 3


def pack(graph: Graph) -> Graph:
    """Rewrite the convolutions, and the products with constant weights."""
    if not graph.packs:
        return graph
    if (filled := graph.rewritten(_for_vectors)) is not graph:
        graph = merge(filled)
    sizes, _ = constant_nodes(graph)
    weights = (e for node in graph.nodes if node not in sizes for e in _weights(node))
    constant = affordable([e for e in weights if e in sizes and fits(e, sizes)], graph)
    rewrite = _Rewrite(constant, starts := _starts(graph, constant, sizes))
    for node in graph.nodes if constant or starts else ():
        if node not in sizes:
            rewrite.visit(node)
    packed = graph.with_roots([rewrite.plain(root) for root in graph.roots])
    return graph if packed is graph else merge(packed)


def _for_vectors(node: Exp, copy: Exp) -> Exp:
    """Rewrite a layer whose rows are too short, sparse or widened for vectors."""
    if not (isinstance(copy, FilteringExp | ProductExp) and node._is_built_in):
        return copy
    is_empty = not all(e.size for e in (copy, *copy._operands))
    return copy if is_empty else copy._for_vectors()


def _weights(node: Exp) -> Sequence[Exp]:
    has_weights = isinstance(node, ProductExp | ImageExp)
    return node._operands[1:2] if has_weights else ()


class _Rewrite:
    def __init__(self, constant: set[Exp], starts: set[Exp]) -> None:
        self._constant = constant
        #: Each node's copy, and for some its channels-last twin.
        self._copies: dict[Exp, Exp] = {}
        self._twins: dict[Exp, Exp] = {}
        #: The convolutions that are to be channels-last, whatever their sources are.
        self._starts = starts

    def plain(self, node: Exp) -> Exp:
        """Return what stands for a node, with its own order of axes."""
        return self._copies.get(node, node)

    def visit(self, node: Exp) -> None:
        """Rewrite a node whose operands have been visited."""
        twin = self._channels_last(node) if node.size and node._is_built_in else None
        copy = over_copies(node, self._copies)
        if twin is not None:
            self._twins[node] = twin
            copy = twin.transpose(0, twin.ndim - 1, *range(1, twin.ndim - 1))
        elif isinstance(copy, ProductExp) and node._operands[-1] in self._constant:
            copy = copy._packed()
        if copy is not node:
            self._copies[node] = copy

    def _channels_last(self, node: Exp) -> Exp | None:
        operands = node._operands
        if isinstance(node, ImageExp):
            follows = operands[0] in self._twins and not node._has_filters
            if follows or node in self._starts:
                others = map(self.plain, operands[1:])
                return node._channels_last(self._twin(operands[0], node.ndim), *others)
        follows = any(e in self._twins and e.shape == node.shape for e in operands)
        if follows and isinstance(node, ElementwiseExp):
            shape = (node.shape[0], *node.shape[2:], node.shape[1])
            twins = [self._twin(operand, node.ndim) for operand in operands]
            return node._over(*twins, shape=shape)
        return None

    def _twin(self, node: Exp, ndim: int) -> Exp:
        """Return an operand with ``ndim`` axes, of which the channels are the last."""
        if node in self._twins and node.ndim == ndim:
            return self._twins[node]
        plain = self.plain(node)
        if 0 < node.ndim < ndim:
            plain = plain.reshape(*[1] * (ndim - node.ndim), *node.shape)
        return plain.transpose(0, *range(2, ndim), 1) if node.ndim else plain


def _starts(graph: Graph, constant: set[Exp], all_constant: Container[Exp]) -> set[Exp]:
    """Choose the convolutions. The kernels of gradients read channels first."""
    able = [
        node
        for node in graph.nodes
        if isinstance(node, ImageExp) and node._is_built_in and node._has_filters
        # Weights that are constant but too many to keep would be hoisted once packed.
        if node._operands[1] in constant or node._operands[1] not in all_constant
        if node._suits_channels_last(is_constant=node._operands[1] in constant)
    ]
    if not able or any(node._is_a_gradient for node in graph.nodes):
        return set()
    is_long = len(able) >= _LONG_CHAIN
    return {node for node in able if is_long or node._repays_transposing()}
