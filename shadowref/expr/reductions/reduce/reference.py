"""Reducing any set of axes. Every other reduction is a case of this one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from shadowref.core import Call, Exp, Index, Operand, ReducerLike, Scalar, Shape
from shadowref.core.families import Narrowing, ReducingExp
from shadowref.core.indices import indices_in
from shadowref.core.selections import Selection


class ReduceExp(ReducingExp):
    """The lazy result of :func:`reduce_axes`, and the basis of ``e.sum`` and ``e.max``.

    Attributes
    ----------
    src : Exp
        The operand.
    reducer : Reducer
        What turns many elements into one.
    axes : tuple of int
        The reduced axes, in order and counted from the front.
    keepdims : bool
        Whether the output keeps them, with extent 1.
    """

    _function = "reduce_axes"
    _operand_names = ("src",)
    _parameter_names: tuple[str, ...] = ("reducer", "axes", "keepdims")

    def __init__(
        self,
        src: Operand,
        reducer: ReducerLike,
        axes: int | Sequence[int],
        *,
        keepdims: bool = False,
    ) -> None:
        call = Call("reduce_axes")
        self.src = call.operand("src", src)
        self.reducer = call.reducer(reducer, self.src.dtype)
        self.axes = tuple(sorted(call.axes("axes", axes, self.src.ndim)))
        self.keepdims = bool(keepdims)
        super().__init__(self._reduced_shape(), self.src.dtype)

    def _reduced_shape(self) -> Shape:
        return tuple(
            1 if axis in self.axes else extent
            for axis, extent in enumerate(self.src.shape)
            if self.keepdims or axis not in self.axes
        )

    def _at(self, index: Index) -> Scalar:
        return self.reducer.reduce(self._terms(index), self.dtype)

    def _terms(self, index: Index) -> Iterator[Scalar]:
        """Yield the elements that one output is made of, in row-major order."""
        box = self._source_box(tuple(range(i, i + 1) for i in index))
        return (self.src.at(*source) for source in indices_in(box))

    def _source_box(self, box: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the box of the source that a box of the output reads."""
        ranges = list(box)
        for axis in self.axes:
            ranges[axis : axis + self.keepdims] = [range(self.src.shape[axis])]
        return tuple(ranges)

    def _cost(self) -> float:
        return math.prod(self.src.shape[axis] for axis in self.axes)

    def _fan_in(self) -> list[float]:
        return [self._cost()]

    def _reducing(self, src: Exp, axes: tuple[int, ...]) -> Exp:
        shape = tuple(1 if a in axes else n for a, n in enumerate(src.shape))
        return self._over(src, axes=axes, keepdims=True, shape=shape)

    def _narrowed(self, part: Selection) -> Narrowing:
        return [self._source_box(part)], self._resized(part)


def reduce_axes(
    src: Operand,
    reducer: ReducerLike,
    axes: int | Sequence[int],
    *,
    keepdims: bool = False,
) -> ReduceExp:
    r"""Reduce any set of axes.

    .. math:: out[j] = \bigoplus_{i,\, k} src[i, j, k] \text{, for } axes = (0, 2)

    Parameters
    ----------
    src : Exp or array_like
    reducer : {"sum", "maximum", "minimum"} or Reducer
    axes : int or sequence of int
    keepdims : bool
        Keep the reduced axes in the result, with extent 1.

    Returns
    -------
    ReduceExp
        Lazy, with the dtype of ``src``. An integer sum therefore wraps around if it
        overflows that dtype, whereas ``src.sum`` adds in 64 bits.

    Examples
    --------
    >>> sr.reduce_axes(np.arange(8).reshape(2, 2, 2), "maximum", (0, 2)).numpy()
    array([5, 7])
    """
    return ReduceExp(src, reducer, axes, keepdims=keepdims)
