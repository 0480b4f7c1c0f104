"""Batch norm: each channel is standardised over the whole batch."""

from __future__ import annotations

import numpy as np

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import CompositeExp
from shadowref.core.indices import indices_in
from shadowref.core.layers import (
    epsilon,
    mean_and_variance,
    per_channel,
    remembered,
    scaled_and_shifted,
)


class BatchNormExp(CompositeExp):
    """The lazy result of :func:`batch_norm`.

    Attributes
    ----------
    src : Exp
        The images.
    weight, bias : Exp or None
        A factor and a shift for each channel.
    given_mean, given_var : Exp or None
        Each channel's statistics, or ``None`` to use the batch's own.
    eps : float
        What is added to the variance.
    """

    _function = "batch_norm"
    _operand_names = ("src", "weight", "bias", "given_mean", "given_var")
    _parameter_names = ("eps",)

    def __init__(
        self,
        src: Operand,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        mean: Operand | None = None,
        var: Operand | None = None,
        eps: float = 1e-5,
    ) -> None:
        call = Call("batch_norm")
        self.src = call.floats("src", call.operand("src", src, "batch, channels, ..."))
        if (mean is None) != (var is None):
            raise TypeError("batch_norm: give both mean and var, or neither")
        self.weight = per_channel(call, "weight", weight, self.src, 1)
        self.bias = per_channel(call, "bias", bias, self.src, 1)
        self.given_mean = per_channel(call, "mean", mean, self.src, 1)
        self.given_var = per_channel(call, "var", var, self.src, 1)
        self.eps = epsilon(call, eps)
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        mean, variance = self._statistics(index[1])
        standard = (np.float64(self.src.at(*index)) - mean) / np.sqrt(
            variance + self.eps
        )
        return scaled_and_shifted(standard, self.weight, self.bias, index[1])

    @remembered
    def _statistics(self, channel: int) -> tuple[float, float]:
        if self.given_mean is not None and self.given_var is not None:
            return float(self.given_mean.at(channel)), float(self.given_var.at(channel))
        box = (
            range(self.shape[0]),
            range(channel, channel + 1),
            *map(range, self.shape[2:]),
        )
        return mean_and_variance(
            [np.float64(self.src.at(*at)) for at in indices_in(box)]
        )

    def _fan_in(self) -> list[float]:
        own = 1 if self.given_mean is not None else self.size / max(self.shape[1], 1)
        return [own] + [1] * (len(self._operands) - 1)


def batch_norm(
    src: Operand,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    mean: Operand | None = None,
    var: Operand | None = None,
    eps: float = 1e-5,
) -> BatchNormExp:
    r"""Standardise each channel, and then scale and shift it.

    .. math::

        out[n, c, \ldots] = \frac{src[n, c, \ldots] - mean[c]}{\sqrt{var[c] + eps}}
        \; weight[c] + bias[c]

    Parameters
    ----------
    src : Exp or array_like of floats, shape (N, C, ...)
    weight, bias : Exp or array_like, shape (C,), optional
    mean, var : Exp or array_like, shape (C,), optional
        For inference, give both. For training, give neither: each channel's mean and
        variance are then computed from ``src``, over all the other axes. No running
        averages are kept.
    eps : float
        Added to the variance, so that a constant channel does not divide by 0.

    Returns
    -------
    BatchNormExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.batch_norm([[1.0, 10.0], [3.0, 0.0]], eps=0).numpy()
    array([[-1.,  1.],
           [ 1., -1.]])
    """
    return BatchNormExp(src, weight, bias, mean=mean, var=var, eps=eps)
