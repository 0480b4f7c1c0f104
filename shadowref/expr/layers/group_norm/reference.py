"""Group norm: each group of an image's channels is standardised together."""

from __future__ import annotations

import numpy as np

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import LayerExp, NarrowableExp, Narrowing
from shadowref.core.indices import indices_in
from shadowref.core.layers import (
    epsilon,
    mean_and_variance,
    per_channel,
    remembered,
    scaled_and_shifted,
)
from shadowref.core.selections import Selection, filled, whole


class GroupNormExp(LayerExp, NarrowableExp):
    """The lazy result of :func:`group_norm`.

    Attributes
    ----------
    src : Exp
        The images.
    groups : int
        How many groups the channels are cut into.
    weight, bias : Exp or None
        A factor and a shift for each channel.
    eps : float
        What is added to the variance.
    """

    _function = "group_norm"
    _operand_names = ("src", "weight", "bias")
    _parameter_names = ("groups", "eps")

    def __init__(
        self,
        src: Operand,
        groups: int,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        eps: float = 1e-5,
    ) -> None:
        call = Call("group_norm")
        self.src = call.floats("src", call.operand("src", src, "batch, channels, ..."))
        self.groups = call.integer("groups", groups, least=1)
        if self.src.shape[1] % self.groups:
            raise call.error(
                f"groups={groups} must divide the {self.src.shape[1]} channels on axis "
                f"1 of src, {self.src.shape}"
            )
        self.weight = per_channel(call, "weight", weight, self.src, 1)
        self.bias = per_channel(call, "bias", bias, self.src, 1)
        self.eps = epsilon(call, eps)
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        image, channel, *_ = index
        mean, variance = self._statistics(image, channel * self.groups // self.shape[1])
        standard = (np.float64(self.src.at(*index)) - mean) / np.sqrt(
            variance + self.eps
        )
        return scaled_and_shifted(standard, self.weight, self.bias, channel)

    @remembered
    def _statistics(self, image: int, group: int) -> tuple[float, float]:
        count = self.shape[1] // self.groups
        box = range(group * count, (group + 1) * count), *map(range, self.shape[2:])
        values = [np.float64(self.src.at(image, *place)) for place in indices_in(box)]
        return mean_and_variance(values)

    def _covering(self, part: Selection) -> Selection:
        channels = filled(part[1], self.shape[1] // self.groups)
        return (part[0], channels, *whole(self)[2:])

    def _narrowed(self, part: Selection) -> Narrowing:
        groups = len(part[1]) * self.groups // self.shape[1]
        vectors = [part[1:2]] * (len(self._operands) - 1)
        return [part, *vectors], self._resized(part, groups=groups)


def group_norm(
    src: Operand,
    groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    eps: float = 1e-5,
) -> GroupNormExp:
    r"""Standardise each group of channels in each image, and then scale and shift.

    .. math::

        out[n, c, \ldots] = \frac{src[n, c, \ldots] - \mu_{n, g}}
        {\sqrt{\sigma^2_{n, g} + eps}} \; weight[c] + bias[c]

    The mean and the variance are over all positions of the channels in ``c``'s group
    ``g``. With a group for each channel this is *instance norm*.

    Parameters
    ----------
    src : Exp or array_like of floats, shape (N, C, ...)
    groups : int
        It must divide ``C``.
    weight, bias : Exp or array_like, shape (C,), optional
    eps : float
        Added to the variance, so that a constant group does not divide by 0.

    Returns
    -------
    GroupNormExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.group_norm([[1.0, 3.0, 10.0, 0.0]], 2, eps=0).numpy()
    array([[-1.,  1.,  1., -1.]])
    """
    return GroupNormExp(src, groups, weight, bias, eps=eps)
