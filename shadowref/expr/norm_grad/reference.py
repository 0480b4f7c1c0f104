"""The gradient of standardising, which all the norms share."""

import math

import numpy as np

from shadowref.core import Exp, Index, MakeTensorExp, Scalar, Shape
from shadowref.core.call import in_dtype
from shadowref.core.indices import broadcast_index, indices_in
from shadowref.core.layers import mean_and_variance, remembered
from shadowref.core.reducers import exact_sum


class NormGradExp(MakeTensorExp):
    """The gradient at ``src`` of ``(src - mean) / sqrt(variance + eps) * weight``.

    The statistics are taken over ``axes``. Every element of a row moves them, so its
    gradient has a term for the mean and one for the variance. RMS norm is not
    ``centred``: its mean is 0. ``weight`` is optional, and broadcasts.
    """

    _function = "norm_grad"
    _operand_names = ("src", "weight", "grad")
    _parameter_names = ("axes", "eps", "centred")
    _is_composite = True

    def __init__(
        self,
        src: Exp,
        weight: Exp | None,
        grad: Exp,
        axes: Shape,
        eps: float,
        *,
        centred: bool = True,
    ) -> None:
        self.src, self.grad = src, grad
        self.weight = None if weight is None else in_dtype(weight, src.dtype)
        self.axes, self.eps, self.centred = axes, eps, centred
        super().__init__(src.shape, src.dtype)

    def _at(self, index: Index) -> Scalar:
        row = [0 if axis in self.axes else i for axis, i in enumerate(index)]
        mean, scale, mean_term, variance_term = self._statistics(*row)
        standard = (np.float64(self.src.at(*index)) - mean) * scale
        return (self._weighted(index) - mean_term - standard * variance_term) * scale

    def _weighted(self, index: Index) -> np.float64:
        grad = np.float64(self.grad.at(*index))
        if self.weight is None:
            return grad
        return grad * float(self.weight.at(*broadcast_index(index, self.weight.shape)))

    @remembered
    def _statistics(self, *row: int) -> tuple[float, float, float, float]:
        box = [
            range(self.shape[axis]) if axis in self.axes else range(i, i + 1)
            for axis, i in enumerate(row)
        ]
        xs = [np.float64(self.src.at(*at)) for at in indices_in(box)]
        gs = [self._weighted(at) for at in indices_in(box)]
        mean, variance, mean_term = 0.0, exact_sum(x * x for x in xs) / len(xs), 0.0
        if self.centred:
            (mean, variance), mean_term = mean_and_variance(xs), exact_sum(gs) / len(gs)
        scale = 1 / np.sqrt(variance + self.eps)
        products = (g * (x - mean) * scale for g, x in zip(gs, xs, strict=True))
        return mean, scale, mean_term, exact_sum(products) / len(xs)

    def _fan_in(self) -> list[float]:
        return [math.prod(self.shape[axis] for axis in self.axes)] * len(self._operands)
