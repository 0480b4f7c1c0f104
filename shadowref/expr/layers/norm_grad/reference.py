"""The gradient of standardising, which all the norms share."""

import math

import numpy as np

from shadowref.core import DType, Exp, Index, MakeTensorExp, Scalar, Shape
from shadowref.core.call import in_dtype
from shadowref.core.families import CompositeExp, MultiOutputExp
from shadowref.core.indices import broadcast_index, indices_in
from shadowref.core.layers import mean_and_variance, remembered
from shadowref.core.reducers import exact_sum
from shadowref.core.selections import whole


class NormGrad(MakeTensorExp):
    """The gradient at ``src`` of ``(src - mean) / sqrt(variance + eps) * weight``.

    The statistics are taken over ``axes``. Every element of a row moves them, so its
    gradient has a term for the mean and one for the variance. RMS norm is not
    ``centred``: its mean is 0. ``weight`` is optional, and broadcasts.
    """

    _function = "norm_grad"
    _operand_names = ("src", "weight", "grad")
    _parameter_names: tuple[str, ...] = ("axes", "eps", "centred")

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
        super().__init__(self._own_shape(), src.dtype)

    def _own_shape(self) -> Shape:
        return self.src.shape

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
            range(self.src.shape[axis]) if axis in self.axes else range(i, i + 1)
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
        return [math.prod(self.src.shape[axis] for axis in self.axes)] * len(
            self._operands
        )


class NormGradExp(NormGrad, CompositeExp):
    """The same over any axes, as batch norm needs it."""


class RowNormGradExp(NormGrad, MultiOutputExp):
    """A gradient of a norm along rows: at its ``"src"``, ``"weight"`` or ``"bias"``.

    ``src`` is ``(..., channels)``, or for a group norm
    ``(images, groups, channels, area)``, where the last two axes are a row.
    """

    _shared_names = NormGrad._parameter_names
    _parameter_names = (*_shared_names, "_output", "saved_as")

    def __init__(self, at_src: NormGrad, output: str, saved_as: DType) -> None:
        #: The dtype in which a kernel may have saved the standardised source.
        self._output, self.saved_as = output, saved_as
        operands = at_src.src, at_src.weight, at_src.grad
        super().__init__(*operands, at_src.axes, at_src.eps, centred=at_src.centred)

    def _row_shape(self) -> Shape:
        """Return the groups, the channels of each, and the elements of a channel."""
        shape = self.src.shape
        return shape[1:] if len(self.axes) > 1 else (1, shape[-1], 1)

    def _own_shape(self) -> Shape:
        groups, channels, _ = self._row_shape()
        return self.src.shape if self._output == "src" else (groups * channels,)

    def _at(self, index: Index) -> Scalar:
        if self._output == "src":
            return super()._at(index)
        box = list(whole(self.src))
        if len(self.axes) > 1:
            box[1:3] = (range(i, i + 1) for i in divmod(index[0], self.src.shape[2]))
        else:
            box[-1] = range(index[0], index[0] + 1)
        return exact_sum(map(self._term, indices_in(box)))

    def _term(self, index: Index) -> float:
        grad = float(self.grad.at(*index))
        if self._output == "bias":
            return grad
        row = [0 if axis in self.axes else i for axis, i in enumerate(index)]
        mean, scale, _, _ = self._statistics(*row)
        return grad * float((np.float64(self.src.at(*index)) - mean) * scale)

    def _fan_in(self) -> list[float]:
        # Siblings share their reads, so only one of them counts those.
        return [float(self._output == "src")] * len(self._operands)


def row_gradients(at_src: NormGrad, saved_as: DType) -> list[Exp]:
    """Return the gradients at the source, the weight and the bias, from one kernel."""
    return [
        RowNormGradExp(at_src, name, saved_as) for name in ("src", "weight", "bias")
    ]
