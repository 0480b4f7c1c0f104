"""Reducing every axis but one."""

from shadowref.core import (
    Call,
    Index,
    MakeTensorExp,
    Number,
    Operand,
    ReducerLike,
    Scalar,
)
from shadowref.core.dtypes import is_float
from shadowref.core.reducers import SUM, exact_sum
from shadowref.core.scaled import ScaledExp
from shadowref.expr.reductions.reduce.reference import ReduceExp


class ReduceTo1DExp(ScaledExp, ReduceExp):
    """The lazy result of :func:`reduce_except_dim`.

    :func:`sumall_except_dim` and :func:`sum_rows` return it too.

    Attributes
    ----------
    src : Exp
        The operand.
    reducer : Reducer
        What turns many elements into one.
    dimkeep : int
        The axis that remains, counted from the front.
    scale : number
        Multiplies each result. For a Python number ``s``, ``sum_rows(x) * s`` sets this
        attribute instead of adding a multiplication.
    """

    _function = "reduce_except_dim"
    _parameter_names = ("reducer", "dimkeep", "_special_scale")

    def __init__(
        self, src: Operand, reducer: ReducerLike, dimkeep: int, *, scale: Number = 1
    ) -> None:
        call = Call("reduce_except_dim")
        self.src = call.operand("src", src)
        self.reducer = call.reducer(reducer, self.src.dtype)
        self.dimkeep = call.axis("dimkeep", dimkeep, self.src.ndim)
        self.axes = tuple(a for a in range(self.src.ndim) if a != self.dimkeep)
        self.keepdims = False
        MakeTensorExp.__init__(self, self._reduced_shape(), self.src.dtype)
        self._set(**self._scale_attributes(call.input("scale", scale, self.dtype)))

    def _at(self, index: Index) -> Scalar:
        values = self._terms(index)
        if self.reducer is SUM and is_float(self.dtype):
            return self._scaled(exact_sum(values))  # a mean is rounded only once
        return self._scaled(self.reducer.reduce(values, self.dtype).item())


def reduce_except_dim(
    src: Operand, reducer: ReducerLike, dimkeep: int
) -> ReduceTo1DExp:
    r"""Reduce all the axes except one.

    .. math:: out[k] = \bigoplus_{i:\; i_{dimkeep} = k} src[i]

    Parameters
    ----------
    src : Exp or array_like
    reducer : {"sum", "maximum", "minimum"} or Reducer
    dimkeep : int
        The axis that remains.

    Returns
    -------
    ReduceTo1DExp
        A lazy vector with the dtype of ``src``.

    Examples
    --------
    >>> sr.reduce_except_dim([[1, 5, 2], [4, 3, 0]], "maximum", 0).numpy()
    array([5, 4])
    """
    return ReduceTo1DExp(src, reducer, dimkeep)


def sumall_except_dim(src: Operand, dimkeep: int) -> ReduceTo1DExp:
    """Sum all the axes except one: the gradient of :func:`broadcast`.

    Parameters
    ----------
    src : Exp or array_like
    dimkeep : int
        The axis that remains. For example, it is 1 for the gradient of a bias per
        channel in an array of shape ``(batch, channels, height, width)``.

    Returns
    -------
    ReduceTo1DExp
        A lazy vector with the dtype of ``src``. Integer sums wrap around on overflow.

    Examples
    --------
    >>> sr.sumall_except_dim(np.ones((2, 3, 4)), 1).numpy()
    array([8., 8., 8.])
    """
    call = Call("sumall_except_dim")
    source = call.operand("src", src)
    call.summable(source.dtype)
    return ReduceTo1DExp(source, SUM, call.axis("dimkeep", dimkeep, source.ndim))


def sum_rows(src: Operand) -> ReduceTo1DExp:
    """Add the rows of a matrix together: the gradient of :func:`repmat`.

    Parameters
    ----------
    src : Exp or array_like, shape (..., columns)

    Returns
    -------
    ReduceTo1DExp
        Lazy, of shape ``(columns,)``.

    Examples
    --------
    >>> sr.sum_rows([[1, 2], [10, 20]]).numpy()
    array([11, 22])
    """
    call = Call("sum_rows")
    source = call.operand("src", src, "..., columns")
    call.summable(source.dtype)
    return ReduceTo1DExp(source, SUM, -1)
