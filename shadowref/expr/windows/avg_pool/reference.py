"""Average pooling over one to three axes, with PyTorch's and ONNX's arguments."""

import math

from shadowref.core import Call, Index, Operand, Scalar, Windows
from shadowref.core.reducers import exact_sum
from shadowref.core.spatial import Padding, PerAxis
from shadowref.expr.windows.max_pool.reference import Pooled


class AvgPoolExp(Pooled):
    """The lazy result of :func:`avg_pool`.

    Attributes
    ----------
    count_include_pad : bool
        Whether padding counts in the divisor.
    """

    _function = "avg_pool"
    _parameter_names = (*Pooled._parameter_names, "count_include_pad")

    def __init__(
        self,
        src: Operand,
        ksize: PerAxis,
        stride: PerAxis | None = None,
        *,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        call = Call("avg_pool")
        operand = call.floats("src", call.operand("src", src))
        self.count_include_pad = bool(count_include_pad)
        super().__init__(operand, ksize, stride, padding, dilation, ceil_mode)

    def _at(self, index: Index) -> Scalar:
        axes = zip(self._counted(), index[-len(self.windows) :], strict=True)
        count = math.prod(len(along.reads(i)) for along, i in axes)
        return exact_sum(self._window(index)) / max(count, 1)

    def _counted(self) -> tuple[Windows, ...]:
        """Return the same windows, over the positions that count in the divisor."""
        if not self.count_include_pad:
            return self.windows
        return tuple(
            along._replace(extent=along.extent + sum(pad), before=0)
            for along, pad in zip(self.windows, self.padding, strict=True)
        )


def avg_pool(
    src: Operand,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    *,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> AvgPoolExp:
    r"""Take the mean of each window.

    .. math::

        out[n, c, i] = \frac{1}{count} \sum_k
        src[n, c, i \cdot stride + k \cdot dilation - padding]

    Parameters
    ----------
    src : Exp or array_like of floats, shape (N, C, ...)
    ksize, stride, padding, dilation, ceil_mode
        As for :func:`max_pool`. A window that covers only padding gives 0.
    count_include_pad : bool
        Whether padded positions count in the divisor, as zeros. With ``ceil_mode`` a
        last window may reach beyond the padding, and those positions never count.

    Returns
    -------
    AvgPoolExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> x = [[[2.0, 4.0, 6.0]]]
    >>> sr.avg_pool(x, 2, padding=1).numpy()
    array([[[1., 5.]]])
    >>> sr.avg_pool(x, 2, padding=1, count_include_pad=False).numpy()
    array([[[2., 5.]]])
    """
    return AvgPoolExp(
        src,
        ksize,
        stride,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
    )
