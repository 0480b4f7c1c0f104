"""Base classes that say what a node *is*. The planner knows nodes only by these.

Each has just the questions that make sense for its family. A node may be in several:
cross-entropy is a layer, treats its rows as a batch, and reads indices.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from shadowref.core import call, late, ops, selections
from shadowref.core.exp import Exp, Kind, MakeTensorExp
from shadowref.core.indices import row_major_strides, with_item
from shadowref.core.selections import (
    Positions,
    Selection,
    as_range,
    broadcast_from,
    filled,
    shape_of,
    whole,
)

#: What is needed of each operand, and a function that builds the smaller node from
#: those parts. An operand with ``None`` is left out.
Narrowing: TypeAlias = tuple[Sequence[Selection | None], Callable[..., Exp]]


class NarrowableExp(MakeTensorExp):
    """A part of it can be computed from parts of its operands."""

    def _covering(self, part: Selection) -> Selection:
        """Grow ``part`` until it can be computed alone: for a softmax, to rows."""
        return part

    def _narrowed(self, part: Selection) -> Narrowing:
        """Say how to compute a part that ``_covering`` leaves as it is."""
        raise NotImplementedError

    def _resized(self, part: Selection, **changes: object) -> Callable[..., Exp]:
        """Return what builds a copy of this node in the shape of ``part``."""
        shape = shape_of(part)
        return partial(self._over, shape=shape, size=math.prod(shape), **changes)


def covering(node: Exp, part: Selection) -> Selection:
    """Return the least that any node must compute, to give ``part``."""
    every = whole(node)
    if isinstance(node, NarrowableExp) and node.size and part != every:
        return node._covering(part)
    return every


def narrowing(node: Exp, part: Selection) -> Narrowing:
    """Say how any node computes a part that ``covering`` has returned."""
    if isinstance(node, NarrowableExp) and node.size:
        return node._narrowed(part)
    return [whole(operand) for operand in node._operands], node._over


class ElementwiseExp(NarrowableExp):
    """A map: it reads its broadcast operands only at the index being computed."""

    kind = Kind.MAPPER
    #: Its operation. A cast has none.
    _step: ops.Primitive | None = None

    def _narrowed(self, part: Selection) -> Narrowing:
        needed = [broadcast_from(part, operand.shape) for operand in self._operands]
        return needed, self._resized(part)


def step_of(node: Exp) -> ops.Primitive | None:
    """Return the operation of a map, or ``None`` for any other node."""
    return node._step if isinstance(node, ElementwiseExp) else None


class SlicingExp(NarrowableExp):
    """It shows evenly spaced elements of its source, forwards or backwards."""

    src: Exp
    #: The positions that it shows on each axis.
    _taken: tuple[range, ...]

    def _covering(self, part: Selection) -> Selection:
        axes = zip(part, self._taken, whole(self.src), strict=True)
        return tuple(p if taken == every else as_range(p) for p, taken, every in axes)

    def _narrowed(self, part: Selection) -> Narrowing:
        def in_source(along: Positions, taken: range) -> Positions:
            if not isinstance(along, range):  # then the whole axis is taken
                return along
            found = taken[along.start : along.stop : along.step]
            return found[::-1] if taken.step < 0 else found

        key = tuple(slice(None, None, -1 if t.step < 0 else 1) for t in self._taken)
        return [tuple(map(in_source, part, self._taken))], lambda src: src[key]


class TransposingExp(NarrowableExp):
    """It shows its source with the axes in another order."""

    #: For each of its axes, that of the source.
    _source_axes: tuple[int, ...]

    def _narrowed(self, part: Selection) -> Narrowing:
        axes = self._source_axes
        needed = tuple(part[axes.index(axis)] for axis in range(self.ndim))
        return [needed], lambda src: late.transpose(src, axes)


class ReshapingExp(NarrowableExp):
    """It shows its source's elements in the same order, in another shape."""

    src: Exp

    def _in_source(self, part: Selection) -> Selection | None:
        return selections.reshaped(part, self.shape, self.src.shape)

    def _covering(self, part: Selection) -> Selection:
        if self._in_source(part) is None:
            part = tuple(self._covering_on(*axis) for axis in enumerate(part))
        return whole(self) if self._in_source(part) is None else part

    def _covering_on(self, axis: int, along: Positions) -> Positions:
        """Grow a range that starts or ends inside a row of the source to whole rows."""
        step, extent = row_major_strides(self.shape)[axis], self.shape[axis]
        rows = {stride // step for stride in row_major_strides(self.src.shape)}
        units = sorted(row for row in rows if row and extent % row == 0)
        for larger in along, *(filled(along, unit) for unit in units):
            if self._in_source(with_item(whole(self), axis, larger)) is not None:
                return larger
        return range(extent)

    def _narrowed(self, part: Selection) -> Narrowing:
        return [self._in_source(part)], lambda src: late.reshape(src, shape_of(part))


class JoiningExp(NarrowableExp):
    """It lays its operands end to end along an axis."""

    axis: int

    def _joining(self, parts: Sequence[Exp]) -> Exp:
        """Join other parts along the same axis, in the same dtype."""
        # Cast first: promoting all at once can give another dtype than in pairs.
        cast = [call.in_dtype(part, self.dtype) for part in parts]
        joined: Exp = late.concatenate(cast, self.axis)
        return joined

    def _fan_in(self) -> list[float]:
        return [part.size / (self.size or 1) for part in self._operands]

    def _covering(self, part: Selection) -> Selection:
        return with_item(part, self.axis, as_range(part[self.axis]))

    def _narrowed(self, part: Selection) -> Narrowing:
        wanted, needed = as_range(part[self.axis]), []
        first, last, step = wanted[0], wanted[-1], wanted.step
        for operand in self._operands:
            extent = operand.shape[self.axis]
            start = first if first >= 0 else first % step
            own = range(start, min(last + 1, extent), step)
            needed.append(with_item(part, self.axis, own) if own else None)
            first, last = first - extent, last - extent
        return needed, lambda *parts: self._joining(parts)


class BatchedExp(NarrowableExp):
    """It treats each index of its leading axes alone, as a pool does each image."""

    #: How many of its last axes are not batch axes.
    _core_axes = 1
    #: The operands whose leading axes are those same batch axes.
    _batched_names: tuple[str, ...] = ("src",)

    def _covering(self, part: Selection) -> Selection:
        batch = self.ndim - self._core_axes
        return part[:batch] + whole(self)[batch:]

    def _narrowed(self, part: Selection) -> Narrowing:
        batch, needed = part[: self.ndim - self._core_axes], []
        for name, operand in zip(self._operand_names, self._operands, strict=True):
            shared = batch if name in self._batched_names else ()
            needed.append(shared + whole(operand)[len(shared) :])
        return needed, self._resized(part)


class ReducingExp(NarrowableExp):
    """It folds some axes of its source."""

    kind = Kind.COMPLEX
    axes: tuple[int, ...]

    def _reducing(self, src: Exp, axes: tuple[int, ...]) -> Exp:
        """Return the same reduction of another operand, with the axes kept."""
        raise NotImplementedError


class LayerExp(MakeTensorExp):
    """Its kernel can take each finished element through the maps that follow it."""

    kind = Kind.COMPLEX

    def _packed_operands(self) -> list[Exp]:
        """List the operands that have been rearranged for its kernel."""
        return []


class ProductExp(LayerExp):
    """A layer whose kernel can also add its result to what the destination holds."""

    def _for_vectors(self) -> Exp:
        """Return an equal with the narrowest operands, so that a vector holds more."""
        return self

    def _over_codes(self) -> Exp:
        """Return an equal that reads the codes of a ``DecodingExp``, or else itself."""
        return self

    def _packed(self) -> Exp:
        """Return an equal whose last operand is in panels, if that is any faster."""
        raise NotImplementedError


class FilteringExp(BatchedExp):
    """It multiplies by a bank of filters, as a convolution and its transpose do."""

    def _for_vectors(self) -> Exp:
        """Return an equal that fills the vectors' lanes, if this shape would not."""
        raise NotImplementedError


class ImageExp(BatchedExp):
    """It slides windows over ``(images, channels, ...)``, as pools do."""

    #: Whether its second operand is a bank of filters, as a convolution's is.
    _has_filters = False

    def _channels_last(self, src: Exp, *others: Exp) -> Exp | None:
        """Return its result with the channels last, from a ``src`` that has them so."""
        raise NotImplementedError

    def _suits_channels_last(self, *, is_constant: bool) -> bool:
        """With filters: tell whether its kernel is faster with the channels last."""
        return False

    def _repays_transposing(self) -> bool:
        """With filters: tell whether that holds even if both ends are transposed."""
        return False


class MultiOutputExp(MakeTensorExp):
    """One of several outputs of a kernel, which are called *siblings*.

    Each is a node of its own, with its own definition. They have the same folder, the
    same operands and the same ``_shared_names``. One pass gives all that are read.
    """

    kind = Kind.COMPLEX
    #: Which output it is.
    _output: str
    #: The parameters that decide what the kernel computes.
    _shared_names: tuple[str, ...] = ()

    def _kernel(self) -> tuple[object, ...]:
        """Return what is equal among siblings."""
        shared = [getattr(self, name) for name in self._shared_names]
        operands = [*self._operand_names, *map(id, self._operands)]
        return (type(self).__module__, *shared, *operands)


class CompositeExp(MakeTensorExp):
    """The fast back ends run its folder's ``formula.py`` in place of a kernel."""

    def _only_moves(self) -> bool:
        return False


class DecodingExp(CompositeExp):
    """Weights stored as codes, which the CPU's products can read as they are."""

    def _multiplied(self, lhs: Exp) -> Exp | None:
        """Return a matrix times this one's transpose, if that has a kernel."""
        raise NotImplementedError


class OwnRuleExp(MakeTensorExp):
    """It equals its first operand, and a user's rule gives the others' gradients."""


class UpdatingExp(MakeTensorExp):
    """Its first operand with a few elements changed, which can be done in place."""

    kind = Kind.COMPLEX


class Indices(NamedTuple):
    """An operand that holds indices, which are checked before anything is written."""

    name: str
    operand: Exp
    #: It starts below 0 if they may count from the end.
    valid: range


class IndexedExp(MakeTensorExp):
    """One of its operands holds indices."""

    def _indices(self) -> Indices | None:
        """Return that operand, unless it is optional and absent."""
        raise NotImplementedError


def indices_of(node: Exp) -> list[Indices]:
    """List a node's operands that hold indices."""
    found = node._indices() if isinstance(node, IndexedExp) else None
    return [] if found is None else [found]
