"""Arm Compute Library's pooling layer: padding, rounding modes and averages."""

import math

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.dtypes import is_float
from shadowref.core.families import BatchedExp
from shadowref.core.reducers import MAXIMUM, exact_sum
from shadowref.expr.windows.pooling_layer.info import (
    PoolingLayerInfo,
    PoolingType,
    layer_axes,
)


class PoolingLayerExp(BatchedExp):
    """The lazy result of :func:`pooling_layer`.

    Attributes
    ----------
    src : Exp
        The operand.
    info : PoolingLayerInfo
        The layer's description.
    """

    _function = "pooling_layer"
    _operand_names = ("src",)
    _core_axes = 2
    _parameter_names = ("info",)

    def __init__(self, src: Operand, info: PoolingLayerInfo) -> None:
        call = Call("pooling_layer")
        self.src = call.operand("src", src, "..., height, width")
        self.info = info
        *batch, height, width = self.src.shape
        self._down, self._across = layer_axes(call, info, height, width)
        dtype = self.src.dtype
        if info.pool_type is PoolingType.L2:
            call.floats("src of an L2 pool", self.src)
        narrow = dtype.kind in "iu" and dtype.itemsize <= 4
        if info.pool_type is PoolingType.AVG and not is_float(dtype) and not narrow:
            raise call.dtype_error(
                f"AVG takes floats and integers of up to 32 bits, not {dtype}"
            )
        pooled = self._down.windows.number, self._across.windows.number
        super().__init__((*batch, *pooled), dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, y, x = index
        rows, columns = self._down.reads(y), self._across.reads(x)
        window = [self.src.at(*batch, i, j) for i in rows for j in columns]
        if self.info.pool_type is PoolingType.MAX:
            return MAXIMUM.reduce(window, self.dtype)
        divisor = self._down.divisor(y) * self._across.divisor(x)
        if self.info.pool_type is PoolingType.L2:
            return self.dtype.type(root_mean_square(window, divisor))
        if is_float(self.dtype):
            return self.dtype.type(exact_sum(window) / divisor)
        total = sum(map(int, window))
        nearest = (2 * abs(total) + divisor) // (2 * divisor)  # halves round up
        return self.dtype.type(nearest if total >= 0 else -nearest)

    def _cost(self) -> float:
        down, across = self._down.windows, self._across.windows
        return min(down.size, down.extent) * min(across.size, across.extent)

    def _fan_in(self) -> list[float]:
        return [self._cost()]


def root_mean_square(window: list[Scalar], divisor: int) -> float:
    """Return what an L2 pool gives, before it is rounded to the dtype."""
    return math.sqrt(exact_sum(float(x) * float(x) for x in window) / divisor)


def pooling_layer(src: Operand, info: PoolingLayerInfo) -> PoolingLayerExp:
    r"""Pool the last two axes as Arm Compute Library's layer does.

    .. math::

        \mathrm{MAX} = \max_w x, \qquad \mathrm{AVG} = \frac{1}{D} \sum_w x, \qquad
        \mathrm{L2} = \sqrt{\frac{1}{D} \sum_w x^2}

    Here :math:`x` runs over the elements of ``src`` in the window :math:`w`; padding
    adds no values. The divisor :math:`D` is the number of those elements plus, unless
    ``info.exclude_padding`` is set, the number of padded positions in the window. With
    ``CEIL`` rounding a window may reach beyond the padding, and those positions never
    count.

    Parameters
    ----------
    src : Exp or array_like, shape (..., height, width)
        MAX takes any dtype, AVG takes floats and integers of up to 32 bits, and L2
        takes floats only.
    info : PoolingLayerInfo

    Returns
    -------
    PoolingLayerExp
        Lazy, with the dtype of ``src``. :func:`pooling_layer_grad` gives its gradient.

    Examples
    --------
    >>> steps = sr.PadStrideInfo(stride_x=2, round="CEIL")
    >>> info = sr.PoolingLayerInfo("AVG", (1, 2), steps)
    >>> sr.pooling_layer([[1.0, 2, 3]], info).numpy()  # the last window holds only 3
    array([[1.5, 3. ]])
    """
    return PoolingLayerExp(src, info)
