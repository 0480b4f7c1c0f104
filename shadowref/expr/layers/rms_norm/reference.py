"""RMS norm: each row is divided by its root mean square."""

from __future__ import annotations

import numpy as np

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import BatchedExp, LayerExp
from shadowref.core.layers import epsilon, per_channel, remembered, scaled_and_shifted
from shadowref.core.reducers import exact_sum


class RmsNormExp(LayerExp, BatchedExp):
    """The lazy result of :func:`rms_norm`.

    Attributes
    ----------
    src : Exp
        The rows.
    weight : Exp or None
        A factor for each column.
    eps : float
        What is added to the mean square.
    """

    _function = "rms_norm"
    _operand_names = ("src", "weight")
    _parameter_names = ("eps",)

    def __init__(
        self, src: Operand, weight: Operand | None = None, *, eps: float = 1e-6
    ) -> None:
        call = Call("rms_norm")
        self.src = call.floats("src", call.operand("src", src, "..., features"))
        self.weight = per_channel(call, "weight", weight, self.src, -1)
        self.eps = epsilon(call, eps)
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        root = np.sqrt(self._mean_square(*index[:-1]) + self.eps)
        value = np.float64(self.src.at(*index)) / root
        return scaled_and_shifted(value, self.weight, None, index[-1])

    @remembered
    def _mean_square(self, *row: int) -> float:
        width = self.shape[-1]
        return (
            exact_sum(np.float64(self.src.at(*row, k)) ** 2 for k in range(width))
            / width
        )


def rms_norm(
    src: Operand, weight: Operand | None = None, *, eps: float = 1e-6
) -> RmsNormExp:
    r"""Divide each row by its root mean square, and then scale each column.

    .. math::

        out[\ldots, k] = \frac{src[\ldots, k]}
        {\sqrt{\operatorname{mean}_j src[\ldots, j]^2 + eps}} \; weight[k]

    Parameters
    ----------
    src : Exp or array_like of floats, shape (..., N)
    weight : Exp or array_like, shape (N,), optional
    eps : float
        Added to the mean square, so that a row of zeros does not divide by 0.

    Returns
    -------
    RmsNormExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.rms_norm([1.0, -7.0], [10, 1], eps=0).numpy()
    array([ 2. , -1.4])
    """
    return RmsNormExp(src, weight, eps=eps)
