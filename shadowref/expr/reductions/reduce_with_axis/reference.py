"""Reducing one axis, or finding where along it the extreme lies."""

import math

import numpy as np

from shadowref.core import Call, Exp, Index, MakeTensorExp, Operand, ReducerLike, Scalar
from shadowref.core.families import Narrowing
from shadowref.core.reducers import MAXIMUM, MINIMUM
from shadowref.core.selections import Selection
from shadowref.expr.reductions.reduce.reference import ReduceExp


class ReduceWithAxisExp(ReduceExp):
    """The lazy result of :func:`reduce_with_axis` and :func:`reduce_keepdim`.

    Attributes
    ----------
    src : Exp
        The operand.
    reducer : Reducer
        What turns many elements into one.
    axis : int
        The reduced axis, counted from the front.
    keepdim : bool
        Whether the output keeps it, with extent 1.
    return_index : bool
        Whether the result is the index of the maximum or minimum instead of its value.
        mshadow calls this ``mask``.
    axis_size : int
        The extent of the reduced axis. mshadow calls this ``size``, but in shadowref
        ``size`` is the total number of elements.
    trailing : int
        The product of the source's extents after that axis.
    last, last_dst_dim : int
        The last extent of the source and of the output.
    """

    _function = "reduce_with_axis"
    _parameter_names = ("reducer", "axis", "return_index", "keepdim")

    def __init__(
        self,
        src: Operand,
        reducer: ReducerLike,
        axis: int,
        *,
        return_index: bool = False,
        keepdim: bool = False,
    ) -> None:
        call = Call("reduce_keepdim" if keepdim else "reduce_with_axis")
        self.src = call.operand("src", src)
        self.reducer = call.reducer(reducer, self.src.dtype)
        self.axis, old = call.axis("axis", axis, self.src.ndim), self.src.shape
        self.return_index, self.keepdim = bool(return_index), bool(keepdim)
        self.axis_size, self.trailing = old[self.axis], math.prod(old[self.axis + 1 :])
        if return_index and self.reducer not in (MAXIMUM, MINIMUM):
            raise call.error(f"return_index needs an extreme, not reducer={reducer!r}")
        if return_index and self.axis_size == 0:
            raise call.error(
                f"return_index has no answer: axis={axis} of {old} is empty"
            )
        self.axes, self.keepdims = (self.axis,), self.keepdim
        shape = self._reduced_shape()
        self.last, self.last_dst_dim = old[-1], shape[-1] if shape else 1
        MakeTensorExp.__init__(
            self, shape, np.int64 if return_index else self.src.dtype
        )

    def _at(self, index: Index) -> Scalar:
        values = list(self._terms(index))
        result = self.reducer.reduce(values, self.src.dtype)
        if not self.return_index:
            return result
        return next(k for k, x in enumerate(values) if x == result or math.isnan(x))

    def _reducing(self, src: Exp, axes: tuple[int, ...]) -> Exp:
        return reduce_keepdim(src, self.reducer, *axes, return_index=self.return_index)

    def _narrowed(self, part: Selection) -> Narrowing:
        needed = self._source_box(part)
        options = {"return_index": self.return_index, "keepdim": self.keepdim}
        return [needed], lambda src: ReduceWithAxisExp(
            src, self.reducer, self.axis, **options
        )


def reduce_with_axis(
    src: Operand, reducer: ReducerLike, axis: int, *, return_index: bool = False
) -> ReduceWithAxisExp:
    r"""Reduce along one axis, and drop that axis from the result.

    .. math:: out[\ldots, i, j, \ldots] = \bigoplus_k src[\ldots, i, k, j, \ldots]

    Parameters
    ----------
    src : Exp or array_like
        A vector reduces to the shape ``()``.
    reducer : {"sum", "maximum", "minimum"} or Reducer
    axis : int
    return_index : bool
        Give the index of the maximum or minimum instead of its value, as ``np.argmax``
        and ``np.argmin`` do: the first of several ties, or the first NaN if there is
        one.

    Returns
    -------
    ReduceWithAxisExp
        Lazy, with the dtype of ``src``, or int64 with ``return_index``.

    Examples
    --------
    >>> scores = [[1, 7, 7], [4, 3, 0]]
    >>> sr.reduce_with_axis(scores, "sum", axis=1).numpy()
    array([15,  7])
    >>> sr.reduce_with_axis(scores, "maximum", axis=1, return_index=True).numpy()
    array([1, 0])
    """
    return ReduceWithAxisExp(src, reducer, axis, return_index=return_index)


def reduce_keepdim(
    src: Operand, reducer: ReducerLike, axis: int, *, return_index: bool = False
) -> ReduceWithAxisExp:
    """Do as :func:`reduce_with_axis` does, but leave the axis in with extent 1.

    Parameters
    ----------
    src : Exp or array_like
    reducer : {"sum", "maximum", "minimum"} or Reducer
    axis : int
    return_index : bool

    Returns
    -------
    ReduceWithAxisExp
        Lazy. It broadcasts against ``src``.

    Examples
    --------
    >>> x = sr.Tensor([[1.0, 3.0]])
    >>> (x / sr.reduce_keepdim(x, "sum", axis=1)).numpy()
    array([[0.25, 0.75]])
    """
    return ReduceWithAxisExp(
        src, reducer, axis, return_index=return_index, keepdim=True
    )
