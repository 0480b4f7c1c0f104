"""Layer norm: each row gets the mean 0 and the variance 1."""

from __future__ import annotations

import numpy as np

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import BatchedExp, LayerExp
from shadowref.core.layers import (
    epsilon,
    mean_and_variance,
    per_channel,
    remembered,
    scaled_and_shifted,
)


class LayerNormExp(LayerExp, BatchedExp):
    """The lazy result of :func:`layer_norm`.

    Attributes
    ----------
    src : Exp
        The rows.
    weight, bias : Exp or None
        A factor and a shift for each column.
    eps : float
        What is added to the variance.
    """

    _function = "layer_norm"
    _operand_names = ("src", "weight", "bias")
    _parameter_names = ("eps",)

    def __init__(
        self,
        src: Operand,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        eps: float = 1e-5,
    ) -> None:
        call = Call("layer_norm")
        self.src = call.floats("src", call.operand("src", src, "..., features"))
        self.weight = per_channel(call, "weight", weight, self.src, -1)
        self.bias = per_channel(call, "bias", bias, self.src, -1)
        self.eps = epsilon(call, eps)
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        mean, variance = self._statistics(*index[:-1])
        standard = (np.float64(self.src.at(*index)) - mean) / np.sqrt(
            variance + self.eps
        )
        return scaled_and_shifted(standard, self.weight, self.bias, index[-1])

    @remembered
    def _statistics(self, *row: int) -> tuple[float, float]:
        columns = range(self.shape[-1])
        return mean_and_variance([np.float64(self.src.at(*row, k)) for k in columns])


def layer_norm(
    src: Operand,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    eps: float = 1e-5,
) -> LayerNormExp:
    r"""Standardise each row, and then scale and shift each column.

    .. math::

        out[\ldots, k] = \frac{src[\ldots, k] - \mu}{\sqrt{\sigma^2 + eps}}
        \; weight[k] + bias[k]

    :math:`\mu` is the row's mean, and :math:`\sigma^2` its variance, as ``np.var``
    gives it. A row runs along the last axis.

    Parameters
    ----------
    src : Exp or array_like of floats, shape (..., N)
    weight, bias : Exp or array_like, shape (N,), optional
    eps : float
        Added to the variance, so that a constant row does not divide by 0.

    Returns
    -------
    LayerNormExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.layer_norm([[1.0, 3.0], [10.0, 0.0]], eps=0).numpy()
    array([[-1.,  1.],
           [ 1., -1.]])
    """
    return LayerNormExp(src, weight, bias, eps=eps)
