"""The gradient of Arm's pooling layer."""

import math

from shadowref.core import Call, Index, MakeTensorExp, Operand, Scalar
from shadowref.core.reducers import SUM
from shadowref.expr.windows.pooling_layer.info import (
    PoolingLayerInfo,
    PoolingType,
    layer_axes,
)
from shadowref.expr.windows.pooling_layer.reference import root_mean_square


class PoolingLayerGradExp(MakeTensorExp):
    """The lazy result of :func:`pooling_layer_grad`.

    Attributes
    ----------
    src, grad : Exp
        The layer's input, and the gradient with respect to its output.
    info : PoolingLayerInfo
        The layer's description.
    """

    _function = "pooling_layer_grad"
    _operand_names = ("src", "grad")
    _parameter_names = ("info",)

    def __init__(self, src: Operand, grad: Operand, info: PoolingLayerInfo) -> None:
        call = Call("pooling_layer_grad")
        self.src = call.floats("src", call.operand("src", src, "..., height, width"))
        self.info = info
        *batch, height, width = self.src.shape
        self._down, self._across = layer_axes(call, info, height, width)
        pooled = (*batch, self._down.windows.number, self._across.windows.number)
        self.grad = call.shaped("grad", grad, pooled, "that of the layer's output")
        super().__init__(self.src.shape, call.same_dtype(src=self.src, grad=self.grad))

    def _at(self, index: Index) -> Scalar:
        *batch, y, x = index
        shares = (
            self._share(index, (*batch, i, j))
            for i in self._down.windows.covering(y)
            for j in self._across.windows.covering(x)
        )
        return SUM.reduce(shares, self.dtype)

    def _share(self, index: Index, window: Index) -> float:
        """Return what one window hands back to the element at ``index``."""
        *batch, y, x = window
        divisor = self._down.divisor(y) * self._across.divisor(x)
        if self.info.pool_type is PoolingType.AVG:
            return float(self.grad.at(*window)) / divisor
        rows, columns = self._down.reads(y), self._across.reads(x)
        places = [(*batch, i, j) for i in rows for j in columns]
        values = [float(self.src.at(*place)) for place in places]
        if self.info.pool_type is PoolingType.MAX:
            won = places[_first_maximum(values)] == index
            return float(self.grad.at(*window)) if won else 0.0
        output = root_mean_square(values, divisor)
        if output == 0:
            return 0.0
        value = values[places.index(index)]
        return float(self.grad.at(*window)) * (value / (divisor * output))

    def _cost(self) -> float:
        windows = self._down.windows.overlap * self._across.windows.overlap
        if self.info.pool_type is PoolingType.AVG:
            return windows
        return windows * len(self._down.reads(0)) * len(self._across.reads(0))

    def _fan_in(self) -> list[float]:
        return [self._cost(), self._down.windows.overlap * self._across.windows.overlap]


def _first_maximum(values: list[float]) -> int:
    for position, value in enumerate(values):
        if math.isnan(value):
            return position
    return values.index(max(values))


def pooling_layer_grad(
    src: Operand, grad: Operand, info: PoolingLayerInfo
) -> PoolingLayerGradExp:
    r"""Send the gradient of :func:`pooling_layer` back to its input.

    Each window, with gradient :math:`g`, divisor :math:`D` and output :math:`y`, adds
    the following to the gradient of each element :math:`x` that it covers:

    .. math::

        \mathrm{MAX}: g \text{ at its first maximum}, \qquad \mathrm{AVG}: g / D,
        \qquad \mathrm{L2}: g x / (D y)

    The first maximum is the first in row-major order, or the first NaN if there is one.
    Unlike in :func:`unpool`, later elements that tie with it get nothing. An L2 window
    of zeros adds nothing.

    Parameters
    ----------
    src : Exp or array_like of floats, shape (..., height, width)
    grad : Exp or array_like
        The gradient with respect to the layer's output, in that output's shape and
        dtype.
    info : PoolingLayerInfo

    Returns
    -------
    PoolingLayerGradExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> info = sr.PoolingLayerInfo("MAX", (1, 3))
    >>> sr.pooling_layer_grad([[1.0, 7, 7]], [[5.0]], info).numpy()
    array([[0., 5., 0.]])
    """
    return PoolingLayerGradExp(src, grad, info)
