"""Pooling across neighbouring channels, as local response normalisation does."""

from shadowref.core import Call, Exp, Index, Operand, ReducerLike, Scalar, Windows
from shadowref.core.families import BatchedExp


class ChannelPoolingExp(BatchedExp):
    """The lazy result of :func:`chpool`.

    Attributes
    ----------
    src : Exp
        The operand.
    reducer : Reducer
        What turns a window into one value.
    nsize, stride : int
        Channels in a window, and the step from one window to the next.
    pad : int
        How far the first window starts before channel 0.
    src_channel : int
        The source's number of channels.
    """

    _function = "chpool"
    _operand_names = ("src",)
    _core_axes = 3
    _parameter_names = ("reducer", "_windows")

    def __init__(
        self,
        src: Operand,
        reducer: ReducerLike,
        nsize: int,
        stride: int = 1,
        pad: int | None = None,
    ) -> None:
        call = Call("chpool")
        self.src = call.operand("src", src, "..., channels, height, width")
        self.reducer = call.reducer(reducer, self.src.dtype)
        self._windows = channel_windows(call, self.src, nsize, stride, pad)
        self.src_channel, self.nsize, self.stride, self.pad, channels, _ = self._windows
        *batch, _, height, width = self.src.shape
        super().__init__((*batch, channels, height, width), self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, channel, y, x = index
        first = channel * self.stride - self.pad
        channels = range(max(first, 0), min(first + self.nsize, self.src_channel))
        window = (self.src.at(*batch, c, y, x) for c in channels)
        return self.reducer.reduce(window, self.dtype)

    def _cost(self) -> float:
        return min(self.nsize, self.src_channel)

    def _fan_in(self) -> list[float]:
        return [self._cost()]


def channel_windows(
    call: Call, src: Exp, nsize: int, stride: int, pad: int | None
) -> Windows:
    """Check the windows along the channels of ``src``, and count them."""
    nsize, stride = call.integer("nsize", nsize, 1), call.integer("stride", stride, 1)
    if pad is None and nsize % 2 == 0:
        raise call.error(f"nsize={nsize} has no centre. Make it odd, or give pad.")
    pad = call.pad("pad", nsize // 2 if pad is None else pad)
    channels = src.shape[-3]
    if nsize > channels + 2 * pad:
        raise call.error(
            f"nsize={nsize} is more than the {channels} channels of shape {src.shape} "
            f"with pad={pad} on each side"
        )
    number = (channels + 2 * pad - nsize) // stride + 1
    return Windows(channels, nsize, stride, pad, number)


def chpool(
    src: Operand,
    reducer: ReducerLike,
    nsize: int,
    stride: int = 1,
    pad: int | None = None,
) -> ChannelPoolingExp:
    r"""Reduce each window of neighbouring channels to one value, pixel by pixel.

    .. math:: out[c, y, x] = \bigoplus_{i < nsize} src[c \cdot stride - pad + i, y, x]

    Parameters
    ----------
    src : Exp or array_like, shape (..., channels, height, width)
    reducer : {"sum", "maximum", "minimum"} or Reducer
    nsize, stride : int
        Channels in a window, and the step between windows.
    pad : int, optional
        How many positions a window may reach before the first channel and after the
        last. Those positions are left out of the reduction, not filled with zeros. The
        default is ``nsize // 2``, which centres a window on each channel. An even
        ``nsize`` has no centre, so ``pad`` is then required.

    Returns
    -------
    ChannelPoolingExp
        Lazy, with ``(channels + 2 * pad - nsize) // stride + 1`` channels.

    Examples
    --------
    >>> sr.chpool([[[1]], [[10]], [[100]]], "sum", 3).numpy().ravel()
    array([ 11, 111, 110])
    """
    return ChannelPoolingExp(src, reducer, nsize, stride, pad)
