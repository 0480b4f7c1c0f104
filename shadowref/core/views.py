"""Nodes that show a box of their source, and that savers can write through."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shadowref.core import late
from shadowref.core.exp import Box, Exp, Kind, MakeTensorExp, Narrowing
from shadowref.core.tensor import Tensor, basic_key


class Part(NamedTuple):
    """Where some of a node's elements live in one of its operands."""

    operand: Exp
    box: Box
    #: Picks the elements of ``box``, in its order, out of those that were asked for.
    key: tuple[slice, ...]


class ViewExp(MakeTensorExp):
    """A node whose index ``i`` on each axis is ``taken[axis][i]`` in its source.

    Attributes
    ----------
    src : Exp
        The operand, of which this node shows a part.
    """

    _operand_names = ("src",)
    _parameter_names = ("_taken",)
    _is_a_part = True

    def __init__(self, src: Exp, taken: Sequence[range]) -> None:
        self.src, self._taken = src, tuple(taken)
        if src.kind is Kind.RVALUE:
            self.kind = Kind.RVALUE
        super().__init__(map(len, taken), src.dtype)

    def _parts(self, box: Box) -> list[Part]:
        return [part_of(self.src, self._taken, box)]

    def _narrowed(self, box: Box) -> Narrowing:
        return narrowed_view(self.src, self._taken, box)


def part_of(src: Exp, taken: Sequence[range], box: Box) -> Part:
    """Find a box of a view in its source. Boxes run forwards; the key may reverse."""
    found = [along[cut] for along, cut in zip(taken, slices(box), strict=True)]
    forwards = tuple(along[:: along.step] or range(0) for along in found)
    return Part(src, forwards, tuple(slice(None, None, along.step) for along in found))


def narrowed_view(src: Exp, taken: Sequence[range], box: Box) -> Narrowing:
    """Narrow a node that only cuts and reverses axes."""
    part = part_of(src, taken, box)
    return [part.box], lambda operand: operand[part.key]


def whole(node: Exp) -> Box:
    """Return the box of all of a node's elements."""
    return tuple(map(range, node.shape))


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


def subscript(node: Exp, key: Any) -> Exp:
    """Carry out ``node[key]`` lazily, with slices, flips and a reshape."""
    if (tensor := as_tensor(node)) is not None:
        return tensor[key]
    parts = list(basic_key(key))
    spare = node.ndim - sum(part is not None and part is not ... for part in parts)
    if spare < 0 or parts.count(...) > 1:
        raise IndexError(f"{key!r} does not index the shape {node.shape}")
    parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * spare
    axes = iter(whole(node))
    taken, shape = [], []
    for part in parts:
        along = range(1) if part is None else _taken(next(axes), part)
        taken += [] if part is None else [along]
        shape += [] if isinstance(part, int) else [len(along)]
    result = _boxed(node, taken)
    return result if result.shape == tuple(shape) else late.reshape(result, shape)


def _taken(axis: range, part: int | slice) -> range:
    if isinstance(part, int):
        if not -len(axis) <= part < len(axis):
            raise IndexError(f"index {part} is outside an axis of extent {len(axis)}")
        return range(axis[part], axis[part] + 1)
    if abs(axis[part].step) != 1:
        raise TypeError(
            f"a lazy expression takes steps of 1 and -1 only, not {part.step}. "
            "Evaluate it first, or use pool(e, 'maximum', 1, step) on image axes."
        )
    return axis[part]


def _boxed(node: Exp, taken: list[range]) -> Exp:
    _, box, key = part_of(node, taken, tuple(range(len(along)) for along in taken))
    if box != whole(node):
        node = late.slice(node, [r.start for r in box], [r.stop for r in box])
    for axis, direction in enumerate(key):
        if direction.step < 0:
            node = late.flip(node, axis)
    return node
