"""The gradient of a convolution at its filters."""

from shadowref.core import Exp, Index, Kind, MakeTensorExp, Scalar, Windows
from shadowref.core.indices import indices_in
from shadowref.core.reducers import exact_sum
from shadowref.expr.layout.reshape.reference import reshape


class ConvWeightGradExp(MakeTensorExp):
    """For each weight, the sum of what it multiplied times the gradient there.

    ``src`` is (N, C, ...) and ``grad`` (N, F, ...), with one element for each of
    ``windows``. The result has the filters' shape, (F, C / groups, ...).
    """

    kind = Kind.COMPLEX
    _function = "conv_weight_grad"
    _operand_names = ("src", "grad")
    _parameter_names = ("windows", "groups")

    def __init__(
        self, src: Exp, grad: Exp, windows: tuple[Windows, ...], groups: int
    ) -> None:
        if src.ndim == len(windows) + 1:  # one image
            # A view would be a new tensor, and `explain` could not name the user's.
            src, grad = (reshape(e, (1, *e.shape)) for e in (src, grad))
        self.src, self.grad = src, grad
        self.windows, self.groups = windows, groups
        channels = self.grad.shape[1], self.src.shape[1] // groups
        super().__init__((*channels, *(along.size for along in windows)), src.dtype)

    def _at(self, index: Index) -> Scalar:
        f, c, *taps = index
        channel = f // (self.shape[0] // self.groups) * self.shape[1] + c
        products = []
        for n, *at in indices_in(
            [range(len(self.grad)), *map(range, self.grad.shape[2:])]
        ):
            place = [
                i * along.stride + tap * along.dilation - along.before
                for along, i, tap in zip(self.windows, at, taps, strict=True)
            ]
            if all(0 <= p < w.extent for p, w in zip(place, self.windows, strict=True)):
                value = float(self.src.at(n, channel, *place))
                products.append(value * float(self.grad.at(n, f, *at)))
        return exact_sum(products)

    def _cost(self) -> float:
        return self.grad.size / max(self.shape[0], 1)

    def _fan_in(self) -> list[float]:
        return [self._cost()] * 2
