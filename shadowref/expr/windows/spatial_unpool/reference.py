"""Unpooling: the gradient of ``pool``."""

from shadowref.core import (
    Call,
    Index,
    MakeTensorExp,
    Operand,
    Pair,
    ReducerLike,
    Scalar,
    Windows,
)
from shadowref.core.reducers import SUM


class UnPoolingExp(MakeTensorExp):
    """The lazy result of :func:`unpool`.

    Attributes
    ----------
    data_src : Exp
        The input of :func:`pool`. The result has its shape.
    data_pooled : Exp
        The output of :func:`pool`. For a maximum or minimum, an input element gets a
        window's gradient if it equals the window's value here.
    grad_pooled : Exp
        The gradient with respect to that output, with one value for each window.
    reducer : Reducer
        The reducer that :func:`pool` used. For a sum, every element of a window gets
        the window's gradient.
    pshape_y, pshape_x : int
        Height and width after pooling: how many windows there are down and across.
    ksize_y, ksize_x : int
        The window's height and width.
    kstride_y, kstride_x : int
        The step from one window to the next, down and across.
    """

    _function = "unpool"
    _operand_names = ("data_src", "data_pooled", "grad_pooled")
    _parameter_names = ("reducer", "ksize_y", "ksize_x", "kstride_y", "kstride_x")

    def __init__(
        self,
        data_src: Operand,
        data_pooled: Operand,
        grad_pooled: Operand,
        reducer: ReducerLike,
        ksize: Pair,
        kstride: Pair | None = None,
    ) -> None:
        call = Call("unpool")
        self.data_src = src = call.operand("data_src", data_src, "..., height, width")
        pooled = call.operand("data_pooled", data_pooled, "..., height, width")
        self.pshape_y, self.pshape_x = pshape = pooled.shape[-2:]
        shape = src.shape[:-2] + pshape
        self.data_pooled = call.shaped("data_pooled", pooled, shape, "to suit data_src")
        self.grad_pooled = call.shaped("grad_pooled", grad_pooled, shape, "as pooled")
        dtype = call.same_dtype(
            data_src=src, data_pooled=pooled, grad_pooled=self.grad_pooled
        )
        self.reducer = call.reducer_with_gradient(reducer, dtype)
        ksize, kstride = call.window(src, ksize, kstride)
        self.ksize_y, self.ksize_x = ksize
        self.kstride_y, self.kstride_x = kstride
        super().__init__(src.shape, dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, y, x = index
        down, across = self._windows()
        windows = [(*batch, i, j) for i in down.covering(y) for j in across.covering(x)]
        if self.reducer is not SUM:  # only the extremes made it into the output
            value = self.data_src.at(*index)
            windows = [at for at in windows if self.data_pooled.at(*at) == value]
        return SUM.reduce((self.grad_pooled.at(*at) for at in windows), self.dtype)

    def _windows(self) -> tuple[Windows, Windows]:
        return (
            Windows(self.shape[-2], self.ksize_y, self.kstride_y, 0, self.pshape_y),
            Windows(self.shape[-1], self.ksize_x, self.kstride_x, 0, self.pshape_x),
        )

    def _cost(self) -> float:
        down, across = self._windows()
        return down.overlap * across.overlap

    def _fan_in(self) -> list[float]:
        return [1, self._cost(), self._cost()]


def unpool(
    data_src: Operand,
    data_pooled: Operand,
    grad_pooled: Operand,
    reducer: ReducerLike,
    ksize: Pair,
    kstride: Pair | None = None,
) -> UnPoolingExp:
    r"""Send the gradient of :func:`pool` back to the elements that it came from.

    .. math:: out[p] = \sum_{w \ni p,\; src[p] = pooled[w]} grad[w]

    For ``"sum"`` every window :math:`w` that covers :math:`p` counts. Otherwise each
    element equal to its window's maximum or minimum gets the window's *whole* gradient,
    even if several tie, and the others get exactly 0. NaN is not equal to itself, so a
    window whose pooled value is NaN passes no gradient back.

    Parameters
    ----------
    data_src : Exp or array_like, shape (..., height, width)
        The input of :func:`pool`.
    data_pooled, grad_pooled : Exp or array_like, shape (..., pshape_y, pshape_x)
        The result of pooling and its gradient, in the dtype of ``data_src``.
    reducer : {"sum", "maximum", "minimum"}
    ksize, kstride : int or (int, int)
        As given to :func:`pool`.

    Returns
    -------
    UnPoolingExp
        Lazy, with the shape and dtype of ``data_src``.

    Examples
    --------
    >>> x = [[0, 7, 0]]
    >>> pooled = sr.pool(x, "maximum", (1, 2), 1)
    >>> sr.unpool(x, pooled, [[1, 2]], "maximum", (1, 2), 1).numpy()  # 7 gets 1 + 2
    array([[0, 3, 0]])
    """
    return UnPoolingExp(data_src, data_pooled, grad_pooled, reducer, ksize, kstride)
