"""The form into which the planner turns a convolution for the CPU."""

from shadowref.core import Exp, Index, Scalar, Windows
from shadowref.core.building import TERMS_PER_WORD, in_panels
from shadowref.core.families import LayerExp
from shadowref.core.indices import indices_in, ravel
from shadowref.core.reducers import SUM


class ChannelsLastConvExp(LayerExp):
    """Convolves ``(images, ..., channels)``, with one group or one for each channel.

    Its ``weight`` is made by ``in_panels``. Filter ``f`` is column ``f % width``
    of panel ``f // width``. Its terms go through the taps, and within each tap through
    the channels.
    """

    _function = "conv"
    _operand_names = ("src", "weight", "bias")
    _parameter_names = ("groups", "windows")

    def __init__(
        self,
        src: Exp,
        weight: Exp,
        bias: Exp | None,
        groups: int,
        windows: tuple[Windows, ...],
    ) -> None:
        filters = len(weight)
        by_term = weight.transpose(*range(2, weight.ndim), 1, 0).reshape(-1, filters)
        per_word = TERMS_PER_WORD.get(src.dtype, 1)
        if weight.shape[1] % per_word:  # a word must not reach into the next pixel
            per_word = 1
        self.src, self.weight, self.bias = src, in_panels(by_term, per_word), bias
        self.groups, self.windows = groups, windows
        super().__init__((len(src), *(w.number for w in windows), filters), src.dtype)

    def _at(self, index: Index) -> Scalar:
        image, *at, f = index
        *_, width, per_word = self.weight.shape
        panel, column = divmod(f, width)
        channels = range(self.src.shape[-1]) if self.groups == 1 else range(f, f + 1)
        sizes, axes = (
            [w.size for w in self.windows],
            list(zip(self.windows, at, strict=True)),
        )
        terms = [] if self.bias is None else [self.bias.at(f).item()]
        for place in indices_in([along.reads(i) for along, i in axes]):
            tap = [w.tap(i, p) for (w, i), p in zip(axes, place, strict=True)]
            for term, c in enumerate(
                channels, ravel(tuple(tap), tuple(sizes)) * len(channels)
            ):
                x, w = (
                    self.src.at(image, *place, c),
                    self.weight.at(panel, term // per_word, column, term % per_word),
                )
                terms.append(x.item() * w.item())
        return SUM.reduce(terms, self.dtype)

    def _cost(self) -> float:
        return self.weight.shape[1] * self.weight.shape[3]

    def _fan_in(self) -> list[float]:
        # A task copies its part of the source once, however many taps read it.
        return [e.size / self.size for e in self._operands]

    def _packed_operands(self) -> list[Exp]:
        return [self.weight]
