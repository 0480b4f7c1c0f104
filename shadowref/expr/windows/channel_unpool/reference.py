"""The gradient of ``chpool``."""

from shadowref.core import Call, Index, MakeTensorExp, Operand, ReducerLike, Scalar
from shadowref.core.reducers import SUM
from shadowref.expr.windows.channel_pool.reference import channel_windows


class ChannelUnpoolingExp(MakeTensorExp):
    """The lazy result of :func:`ch_unpool`.

    Attributes
    ----------
    data_src, data_pooled, grad_pooled : Exp
        The input of :func:`chpool`, its output, and the gradient with respect to that
        output.
    reducer : Reducer
        The reducer that :func:`chpool` used.
    pchannel : int
        The number of channels after pooling.
    nsize, kstride : int
        Channels in a window, and the step from one window to the next.
    pad : int
        How far the first window starts before channel 0.
    """

    _function = "ch_unpool"
    _operand_names = ("data_src", "data_pooled", "grad_pooled")
    _parameter_names = ("reducer", "_windows")

    def __init__(
        self,
        data_src: Operand,
        data_pooled: Operand,
        grad_pooled: Operand,
        reducer: ReducerLike,
        nsize: int,
        stride: int = 1,
        pad: int | None = None,
    ) -> None:
        call = Call("ch_unpool")
        src = call.operand("data_src", data_src, "..., channels, height, width")
        self._windows = channel_windows(call, src, nsize, stride, pad)
        _, self.nsize, self.kstride, self.pad, self.pchannel, _ = self._windows
        shape = (*src.shape[:-3], self.pchannel, *src.shape[-2:])
        why = "which chpool gives for data_src"
        self.data_src = src
        self.data_pooled = call.shaped("data_pooled", data_pooled, shape, why)
        self.grad_pooled = call.shaped("grad_pooled", grad_pooled, shape, why)
        dtype = call.same_dtype(
            data_src=src, data_pooled=self.data_pooled, grad_pooled=self.grad_pooled
        )
        self.reducer = call.reducer_with_gradient(reducer, dtype)
        super().__init__(src.shape, dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, channel, y, x = index
        windows = [(*batch, c, y, x) for c in self._windows.covering(channel)]
        if self.reducer is not SUM:  # only the extremes made it into the output
            value = self.data_src.at(*index)
            windows = [at for at in windows if self.data_pooled.at(*at) == value]
        return SUM.reduce((self.grad_pooled.at(*at) for at in windows), self.dtype)

    def _cost(self) -> float:
        return self._windows.overlap

    def _fan_in(self) -> list[float]:
        return [1, self._cost(), self._cost()]


def ch_unpool(
    data_src: Operand,
    data_pooled: Operand,
    grad_pooled: Operand,
    reducer: ReducerLike,
    nsize: int,
    stride: int = 1,
    pad: int | None = None,
) -> ChannelUnpoolingExp:
    r"""Send the gradient of :func:`chpool` back to the channels that it came from.

    .. math:: out[c, y, x] = \sum_{w \ni c,\; src[c] = pooled[w]} grad[w, y, x]

    Ties, NaN and ``"sum"`` are treated as in :func:`unpool`.

    Parameters
    ----------
    data_src : Exp or array_like, shape (..., channels, height, width)
        The input of :func:`chpool`.
    data_pooled, grad_pooled : Exp or array_like
        The result of :func:`chpool` and its gradient, in the dtype of ``data_src``.
    reducer : {"sum", "maximum", "minimum"}
    nsize, stride, pad : int
        As given to :func:`chpool`.

    Returns
    -------
    ChannelUnpoolingExp
        Lazy, with the shape and dtype of ``data_src``.

    Examples
    --------
    >>> x, grad = [[[4]], [[9]], [[2]]], [[[1]], [[10]]]
    >>> pooled = sr.chpool(x, "maximum", 2, pad=0)
    >>> sr.ch_unpool(x, pooled, grad, "maximum", 2, pad=0).numpy().ravel()
    array([ 0, 11,  0])
    """
    return ChannelUnpoolingExp(
        data_src, data_pooled, grad_pooled, reducer, nsize, stride, pad
    )
