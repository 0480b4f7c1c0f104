"""Adaptive average pooling: the output's size is given, and the windows follow."""

import math

from shadowref.core import Call, Index, Operand, Scalar, spatial
from shadowref.core.families import BatchedExp
from shadowref.core.indices import indices_in
from shadowref.core.reducers import exact_sum
from shadowref.core.spatial import PerAxis


class AdaptiveAvgPoolExp(BatchedExp):
    """The lazy result of :func:`adaptive_avg_pool`.

    Attributes
    ----------
    src : Exp
        The operand.
    output_size : tuple of int
        The extents of the output's spatial axes.
    """

    _function = "adaptive_avg_pool"
    _operand_names = ("src",)
    _parameter_names = ("output_size",)

    def __init__(self, src: Operand, output_size: PerAxis) -> None:
        call = Call("adaptive_avg_pool")
        self.src = call.floats("src", call.operand("src", src))
        count = len(spatial.pooled_extents(call, self.src, "output_size", output_size))
        self.output_size = spatial.per_axis(call, "output_size", output_size, count)
        self._core_axes = count
        super().__init__(self.src.shape[:-count] + self.output_size, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        # On an axis that keeps its extent, window i is just element i.
        axes = zip(index, self.src.shape, self.shape, strict=True)
        box = [share(i, extent, number) for i, extent, number in axes]
        total = exact_sum(self.src.at(*place) for place in indices_in(box))
        return total / math.prod(map(len, box))

    def _cost(self) -> float:
        axes = zip(self.src.shape, self.shape, strict=True)
        return math.prod(-(-extent // max(number, 1)) for extent, number in axes)

    def _fan_in(self) -> list[float]:
        return [self._cost()]


def share(i: int, extent: int, number: int) -> range:
    """Return the positions that part ``i`` of ``number`` equal parts touches."""
    return range(i * extent // number, -(-(i + 1) * extent // number))


def adaptive_avg_pool(src: Operand, output_size: PerAxis) -> AdaptiveAvgPoolExp:
    r"""Average-pool to a given output size, with windows chosen to cover the input.

    .. math::

        out[n, c, i] = \operatorname{mean} src[n, c,
        \lfloor i L / M \rfloor : \lceil (i + 1) L / M \rceil]

    ``L`` is the length of a spatial axis in the source and ``M`` its length in the
    output. The axis is cut into ``M`` equal intervals, and each output is the mean of
    the elements that its interval overlaps.

    Parameters
    ----------
    src : Exp or array_like of floats, shape (N, C, ...)
    output_size : int, or one for each spatial axis
        The output's length on each pooled axis. A single integer applies to all the
        axes after the first two. A tuple of ``n`` integers applies to the last ``n``
        axes. Either way, 1 to 3 axes must be pooled.

    Returns
    -------
    AdaptiveAvgPoolExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.adaptive_avg_pool([[[1.0, 2.0, 6.0]]], 2).numpy()
    array([[[1.5, 4. ]]])
    """
    return AdaptiveAvgPoolExp(src, output_size)
