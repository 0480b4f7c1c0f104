"""Max pooling over one to three axes, with PyTorch's and ONNX's arguments."""

import math
from collections.abc import Iterator
from typing import Any

from shadowref.core import Call, Exp, Index, Operand, Scalar, Windows, spatial
from shadowref.core.families import ImageExp
from shadowref.core.indices import indices_in
from shadowref.core.reducers import MAXIMUM
from shadowref.core.spatial import Padding, PerAxis


class Pooled(ImageExp):
    """What ``max_pool`` and ``avg_pool`` share: their windows.

    Attributes
    ----------
    src : Exp
        The operand.
    windows : tuple of Windows
        For each spatial axis, the size, stride, dilation and number of the windows.
    padding : tuple
        ``(before, after)`` for each spatial axis.
    """

    _operand_names = ("src",)
    _parameter_names: tuple[str, ...] = ("windows", "padding")

    def __init__(
        self,
        src: Exp,
        ksize: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        ceil_mode: bool,
    ) -> None:
        call = Call(self._label())
        extents = spatial.pooled_extents(call, src, "ksize", ksize)
        sizes = spatial.per_axis(call, "ksize", ksize, len(extents))
        self.src, self.padding = src, spatial.pads(call, padding, len(extents))
        steps = sizes if stride is None else stride
        self.windows = spatial.sliding(
            call, extents, sizes, steps, self.padding, dilation, bool(ceil_mode)
        )
        self._core_axes = len(sizes)
        pooled = [along.number for along in self.windows]
        super().__init__((*src.shape[: -len(sizes)], *pooled), src.dtype)

    def _window(self, index: Index) -> Iterator[Scalar]:
        """Yield the source elements under one window. Padding is none of them."""
        outer, at = index[: -len(self.windows)], index[-len(self.windows) :]
        box = [along.reads(i) for along, i in zip(self.windows, at, strict=True)]
        return (self.src.at(*outer, *place) for place in indices_in(box))

    def _channels_last(self, src: Exp, *others: Exp) -> Exp | None:
        if self.ndim != len(self.windows) + 2 or len(self.windows) == spatial.MAX_AXES:
            return None
        images, channels, *pooled = self.shape
        return self._over(
            src,
            shape=(images, *pooled, channels),
            windows=(*self.windows, Windows.single(channels)),
            padding=(*self.padding, (0, 0)),
            _core_axes=self.ndim - 1,
        )

    def _cost(self) -> float:
        return math.prod(min(along.size, along.extent) for along in self.windows)

    def _fan_in(self) -> list[float]:
        return [self._cost()]


class MaxPoolExp(Pooled):
    """The lazy result of :func:`max_pool`."""

    _function = "max_pool"

    def __init__(
        self,
        src: Operand,
        ksize: PerAxis,
        stride: PerAxis | None = None,
        *,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
    ) -> None:
        operand = Call("max_pool").operand("src", src)
        super().__init__(operand, ksize, stride, padding, dilation, ceil_mode)

    def _at(self, index: Index) -> Scalar:
        return MAXIMUM.reduce(self._window(index), self.dtype)


def max_pool(
    src: Operand,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    *,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> MaxPoolExp:
    r"""Take the maximum of each window. Padded positions are ignored.

    .. math::

        out[n, c, i] = \max_k src[n, c, i \cdot stride + k \cdot dilation - padding]

    Parameters
    ----------
    src : Exp or array_like, shape (N, C, ...)
    ksize : int, or one for each spatial axis
        The window's size. A single integer applies to all the axes after the first two.
        A tuple of ``n`` integers applies to the last ``n`` axes. Either way, 1 to 3
        axes must be pooled.
    stride : int, or one for each spatial axis, optional
        The distance between windows. By default ``ksize``.
    padding : int, or an int or ``(before, after)`` for each spatial axis
        How far windows may reach past each end of the data. A window that covers only
        padding gives the dtype's lowest value, which is ``-inf`` for floats.
    dilation : int, or one for each spatial axis
        The distance between a window's elements.
    ceil_mode : bool
        Round the number of windows up instead of down, so that the last window may
        reach beyond the padding. That window is dropped if it would start after the end
        of the data.

    Returns
    -------
    MaxPoolExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.max_pool([[[-1, -5, -3, -2, -4]]], 2, ceil_mode=True).numpy()
    array([[[-1, -2, -4]]])
    """
    return MaxPoolExp(
        src, ksize, stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode
    )
