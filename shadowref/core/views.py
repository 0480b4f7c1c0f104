"""Nodes that show a box of their source, and that savers can write through."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shadowref.core.exp import Box, Exp, Kind
from shadowref.core.families import SlicingExp
from shadowref.core.selections import whole
from shadowref.core.tensor import Tensor


class Part(NamedTuple):
    """Where some of a node's elements live in one of its operands."""

    operand: Exp
    box: Box
    #: Picks the elements of ``box``, in its order, out of those that were asked for.
    key: tuple[slice, ...]


class ViewExp(SlicingExp):
    """A node whose index ``i`` on each axis is ``taken[axis][i]`` in its source.

    Attributes
    ----------
    src : Exp
        The operand, of which this node shows a part.
    """

    _operand_names = ("src",)
    _parameter_names = ("_taken",)

    def __init__(self, src: Exp, taken: Sequence[range]) -> None:
        self.src, self._taken = src, tuple(taken)
        if src.kind is Kind.RVALUE:
            self.kind = Kind.RVALUE
        super().__init__(map(len, taken), src.dtype)

    def _parts(self, box: Box) -> list[Part]:
        """Find a box in the source. Boxes run forwards, and the key may reverse."""
        found = [r[cut] for r, cut in zip(self._taken, slices(box), strict=True)]
        forwards = tuple(along[:: along.step] or range(0) for along in found)
        key = tuple(slice(None, None, along.step) for along in found)
        return [Part(self.src, forwards, key)]


def slices(box: Box) -> tuple[slice, ...]:
    """Return the key that selects a box."""
    return tuple(slice(along.start, along.stop) for along in box)


def as_tensor(node: Exp) -> Tensor | None:
    """Return the memory behind an assignable node, unless a concat splits it."""
    views = []
    while isinstance(node, ViewExp):
        views.append(node)
        node = node.src
    if not isinstance(node, Tensor):
        return None
    for view in reversed(views):
        (part,) = view._parts(whole(view))
        node = node[slices(part.box)][part.key]
    return node


def pieces(target: Exp, values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Pair each stretch of memory behind ``target`` with its share of ``values``."""
    pending: list[tuple[Any, Box, Tensor]] = [(target, whole(target), values)]
    while pending:
        node, box, share = pending.pop()
        if isinstance(node, Tensor):
            yield node[slices(box)], share
        elif share.size:
            parts = reversed(node._parts(box))
            pending += [(part.operand, part.box, share[part.key]) for part in parts]
