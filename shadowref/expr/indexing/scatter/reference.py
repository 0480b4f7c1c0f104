"""Writing or adding elements at the positions that an index names."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from shadowref.autodiff.adjoints import along
from shadowref.core import Call, Exp, Index, Operand, Scalar, Shape, prototypes, savers
from shadowref.core.families import IndexedExp, Indices, UpdatingExp
from shadowref.core.indices import as_index, broadcast_index, ravel, with_item
from shadowref.core.layers import remembered
from shadowref.core.reducers import SUM
from shadowref.expr.layout.broadcast_with_axis.reference import (
    BroadcastWithMultiAxesExp,
)
from shadowref.expr.layout.concatenate.reference import concatenate


class ScatterExp(IndexedExp, UpdatingExp):
    """The lazy result of :func:`scatter` and :func:`scatter_add`.

    ``t[index] = value`` builds it too, and runs it in place.

    Attributes
    ----------
    src : Exp
        The elements that stay, unless an update lands on them.
    index : Exp
        For each update, a position on ``axis``. It broadcasts against ``updates``.
    updates : Exp
        They have the extents of ``src``, but for that of ``axis``.
    axis : int
        Counted from the front.
    adds : bool
        Whether the updates are added. Otherwise the last one at a position replaces it.
    """

    _operand_names = ("src", "index", "updates")
    _parameter_names = ("axis", "adds", "_span", "_valid", "_function")

    def __init__(
        self, src: Exp, index: Exp, updates: Exp, axis: int, *, adds: bool = False
    ) -> None:
        self.src, self.index, self.updates = src, index, updates
        self.axis, self.adds = axis, adds
        self._function = "scatter_add" if adds else "scatter"
        #: So many axes of ``src`` count as the one axis, in row-major order.
        self._span = src.ndim - updates.ndim + 1
        #: A negative index counts from the end, and one past the end writes nothing.
        self._valid = range(math.prod(src.shape[axis : axis + self._span]))
        super().__init__(src.shape, src.dtype)

    def _around(self) -> tuple[int, int, int]:
        """Return the shape as ``(outer, extent, inner)``."""
        start, end = self.axis, self.axis + self._span
        parts = self.shape[:start], self.shape[start:end], self.shape[end:]
        outer, extent, inner = map(math.prod, parts)
        return outer, extent, inner

    def _at(self, index: Index) -> Scalar:
        axis, end = self.axis, self.axis + self._span
        line = (*index[:axis], 0, *index[end:])
        arrivals = self._arrivals(*line).get(
            ravel(index[axis:end], self.shape[axis:end]), []
        )
        if not arrivals:
            return self.src.at(*index)
        if not self.adds:
            return self.updates.at(*with_item(line, axis, arrivals[-1]))
        terms = [self.updates.at(*with_item(line, axis, n)) for n in arrivals]
        return SUM.reduce([self.src.at(*index), *terms], self.dtype)

    @remembered
    def _arrivals(self, *line: int) -> dict[int, list[int]]:
        """List the updates that land at each position of one line along the axis."""
        found, valid = defaultdict(list), self._valid
        for n in range(self.updates.shape[self.axis]):
            place = broadcast_index(with_item(line, self.axis, n), self.index.shape)
            position = as_index(
                self.index.at(*place), valid.stop, self._label(), "index", valid.start
            )
            found[position + self._around()[1] * (position < 0)].append(n)
        return found

    def _indices(self) -> Indices:
        return Indices("index", self.index, self._valid)

    def _cost(self) -> float:
        return self.updates.size / (self.size or 1)

    def _fan_in(self) -> list[float]:
        return [1, self._cost(), self._cost()]


def put(target: Exp, index: Exp, updates: Exp, axis: int, valid: range) -> Exp:
    """Build what ``target[index] = updates`` assigns."""
    vector = index if index.ndim == 1 else index.ravel()
    spread = vector[with_item((None,) * updates.ndim, axis, slice(None))]
    return _built(target, spread, updates, axis, False, valid)


def _built(src: Exp, index: Exp, updates: Exp, *settings: Any) -> Exp:
    """Copy an earlier node if there is one, since a write is often of one row."""
    return prototypes.build(_builder(*settings), src, index, updates)  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=2**8)
def _builder(axis: int, adds: bool, valid: range | None = None) -> Callable[..., Exp]:
    def build(src: Exp, index: Exp, updates: Exp) -> Exp:
        node = ScatterExp(src, index, updates, axis, adds=adds)
        if valid is not None:
            node._set(_valid=valid, _function="t[index] = value")
        return node

    return build


def _scattered(
    call: Call, src: Operand, index: Operand, updates: Operand, axis: int
) -> Exp:
    source, places = call.as_stored("src", src), call.operand("index", index)
    axis, adds = call.axis("axis", axis, source.ndim), call.function == "scatter_add"
    if places.dtype.kind not in "iu":
        raise call.dtype_error(f"index must hold integers, not {places.dtype}")
    if adds:
        source = call.operand("src", source)
        call.summable(source.dtype)
    values = call.as_stored("updates", updates)
    if values.ndim:
        _check_fit(call, places, "updates", values.shape)
        values = (
            values[tuple(map(slice, places.shape))]
            if values.shape != places.shape
            else values
        )
    _check_fit(call, places, "src", source.shape, axis)
    values = savers.conformed(values, places.shape, source.dtype)
    return _into_the_start(source, places, values, axis, adds)


def _check_fit(
    call: Call, index: Exp, name: str, shape: Shape, axis: int | None = None
) -> None:
    pairs = enumerate(zip(index.shape, shape, strict=False))
    if index.ndim != len(shape) or any(
        a != axis and n > most for a, (n, most) in pairs
    ):
        raise call.error(
            f"index has shape {index.shape} and {name} {shape}. They need as many "
            "axes, and index may be no larger"
            + ("" if axis is None else ", except along axis")
        )


def _into_the_start(src: Exp, index: Exp, updates: Exp, axis: int, adds: bool) -> Exp:
    """On the other axes, a shorter index leaves the rest of ``src`` alone."""
    for other, extent in enumerate(index.shape):
        if other != axis and extent < src.shape[other]:
            start = _into_the_start(
                src[along(other, 0, extent)], index, updates, axis, adds
            )
            return concatenate([start, src[along(other, extent, None)]], other)
    if (
        isinstance(index, BroadcastWithMultiAxesExp)
        and index.src.shape[axis] == index.shape[axis]
        and index.size
    ):
        index = index.src  # whole rows then go to one place together
    return _built(src, index, updates, axis, adds)


def scatter(src: Operand, index: Operand, updates: Operand, axis: int = 0) -> Exp:
    r"""Replace the elements that ``index`` names, as ``torch.scatter`` does.

    .. math:: out[index[i, j],\; j] = updates[i, j] \text{, for } axis = 0

    The other elements are those of ``src``. Where an index repeats, the last one wins.

    Parameters
    ----------
    src : Exp or array_like
    index : Exp or array_like
        Integers, with as many axes as ``src``. On the axes other than ``axis`` it may
        be shorter. An index that is negative or too large raises ``IndexError`` at
        evaluation.
    updates : Exp, array_like or number
        Of the shape of ``index``. Of a larger one, only the start is used.
    axis : int

    Returns
    -------
    Exp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.scatter([0, 0, 0], [2, 0, 2], [7, 8, 9]).numpy()
    array([8, 0, 9])
    """
    return _scattered(Call("scatter"), src, index, updates, axis)


def scatter_add(src: Operand, index: Operand, updates: Operand, axis: int = 0) -> Exp:
    """Do as :func:`scatter` does, but add all the updates to the elements of ``src``.

    They are added in a fixed order, so the bits do not depend on the number of threads.

    Examples
    --------
    >>> sr.scatter_add([1, 1, 1], [2, 0, 2], [7, 8, 9]).numpy()
    array([ 9,  1, 17])
    """
    return _scattered(Call("scatter_add"), src, index, updates, axis)
