"""Convolution: a bank of filters slides over an image, a signal or a volume."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from shadowref.core import Call, Exp, Index, Kind, Operand, Scalar, Windows, spatial
from shadowref.core.building import VECTOR_WIDTH
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_float, promoted
from shadowref.core.families import FilteringExp, ImageExp, LayerExp, Narrowing
from shadowref.core.indices import indices_in
from shadowref.core.reducers import SUM
from shadowref.core.selections import Selection, as_range, filled, whole
from shadowref.core.spatial import Padding, PerAxis
from shadowref.expr.products.conv.channels_last import ChannelsLastConvExp

#: The elements of the source that one row of a channels-last result may read.
_MOST_STAGED = 2**18
#: Packing a weight takes as long as multiplying by it a good part of so many times.
_PIXELS_TO_PACK = 150
#: Likewise for transposing one element of an image.
_TERMS_TO_TRANSPOSE = 100
#: The most elements in the transposed copies that a lone convolution may store.
_MOST_TRANSPOSED = 2**21
#: With the channels first, a depthwise layer spends its time starting on such planes.
_SMALL_PLANE = 200


class Filtered(FilteringExp):
    """What a convolution and its transpose share: a bias plus a sum of products.

    Attributes
    ----------
    src, weight : Exp
        The images and the filters.
    bias : Exp or None
        One number for each output channel.
    groups : int
        How many groups the channels and the filters are cut into.
    windows : tuple of Windows
        For each spatial axis, the size, stride, padding, dilation and number of the
        windows that the filters cover.
    """

    src: Exp
    weight: Exp
    bias: Exp | None
    groups: int
    windows: tuple[Windows, ...]

    kind = Kind.COMPLEX
    _operand_names = ("src", "weight", "bias")
    _parameter_names = ("groups", "windows")

    def _set_operands(self, call: Call, src: Any, weight: Any, bias: Any) -> None:
        """Check the ranks, and give the operands one dtype."""
        named = {"src": src, "weight": weight} | (
            {} if bias is None else {"bias": bias}
        )
        operands = {name: call.operand(name, value) for name, value in named.items()}
        dtype = call.summable(promoted(*(e.dtype for e in operands.values())))
        self._set(
            **{"bias": None} | {k: in_dtype(e, dtype) for k, e in operands.items()}
        )
        if not 1 <= self.weight.ndim - 2 <= spatial.MAX_AXES:
            raise call.error(
                f"weight has shape {self.weight.shape}, but needs two axes of channels "
                "and then 1 to 3 for the window"
            )
        if self.weight.ndim - self.src.ndim not in (0, 1):
            raise call.error(
                f"src has shape {self.src.shape}, but a weight of {self.weight.shape} "
                f"needs the axes (batch, channels) and {self.weight.ndim - 2} more. "
                "The batch may be left out."
            )
        spatial.nonempty(call, self.src.shape[2 - self.weight.ndim :])
        spatial.nonempty(call, self.weight.shape[2:], "weight")

    def _set_shape(self, call: Call, filters: int, extents: list[int]) -> None:
        if self.bias is not None:
            call.shaped("bias", self.bias, (filters,), "one for each output channel")
        batch = self.src.shape[: -1 - len(extents)]
        self._core_axes = 1 + len(extents)
        super().__init__((*batch, filters, *extents), self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, channel = index[: -len(self.windows)]
        pairs = self._factors(tuple(batch), channel, index[-len(self.windows) :])
        # As Python numbers, whose products neither wrap nor round to the dtype.
        terms = [x.item() * w.item() for x, w in pairs]
        if self.bias is not None:
            terms.append(self.bias.at(channel).item())
        return SUM.reduce(terms, self.dtype)

    def _factors(self, batch: Index, f: int, at: Index) -> Iterator[tuple[Any, Any]]:
        """Yield each source element, with its weight, for output channel ``f``."""
        raise NotImplementedError

    def _cost(self) -> float:
        return self.weight.size / max(self.shape[-1 - len(self.windows)], 1)

    def _fan_in(self) -> list[float]:
        return [self._cost(), self._cost(), 1][: len(self._operands)]


class ConvExp(Filtered, LayerExp, ImageExp):
    """The lazy result of :func:`conv`.

    Its ``windows`` lie on the source, one for each output position.
    """

    _function = "conv"
    _has_filters = True

    def __init__(
        self,
        src: Operand,
        weight: Operand,
        bias: Operand | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> None:
        call = Call("conv")
        self._set_operands(call, src, weight, bias)
        self.groups = call.integer("groups", groups, least=1)
        filters, per_group, *sizes = self.weight.shape
        channels, *extents = self.src.shape[-1 - len(sizes) :]
        if channels != per_group * self.groups or filters % self.groups:
            raise call.error(
                f"weight has shape {self.weight.shape}, but src, {self.src.shape}, has "
                f"{channels} channels before its spatial axes. weight must be "
                f"(filters, channels / groups, ...), and groups={groups} must "
                "divide both."
            )
        pads = spatial.pads(call, padding, len(sizes))
        self.windows = spatial.sliding(
            call, tuple(extents), tuple(sizes), stride, pads, dilation
        )
        self._set_shape(call, filters, [along.number for along in self.windows])

    def _factors(self, batch: Index, f: int, at: Index) -> Iterator[tuple[Any, Any]]:
        filters, channels = self.weight.shape[:2]
        group = f // (filters // self.groups)
        axes = list(zip(self.windows, at, strict=True))
        for c in range(channels):
            for place in indices_in([along.reads(i) for along, i in axes]):
                tap = [
                    along.tap(i, p) for (along, i), p in zip(axes, place, strict=True)
                ]
                yield (
                    self.src.at(*batch, group * channels + c, *place),
                    self.weight.at(f, c, *tap),
                )

    def _for_vectors(self) -> Exp:
        """With one window that is the whole image, it is a matrix product."""
        is_whole = all(w.size == w.extent == w.span for w in self.windows)
        is_alone = all(w.number == 1 and not w.before for w in self.windows)
        # A narrower product would be rounded before its bias is added.
        is_wide = is_float(self.dtype) and self.dtype.itemsize >= 4
        if not (is_whole and is_alone and is_wide and self.groups == 1):
            return self
        filters = self.weight.reshape(self.weight.shape[0], -1)
        sums = self.src.reshape(-1, filters.shape[1]) @ filters.T
        return (sums if self.bias is None else sums + self.bias).reshape(self.shape)

    def _channels_last(self, src: Exp, *others: Exp) -> Exp:
        weight, bias, *_ = *others, None
        assert weight is not None
        return ChannelsLastConvExp(src, weight, bias, self.groups, self.windows)

    def _suits_channels_last(self, *, is_constant: bool) -> bool:
        if not (self.size and self.src.size and is_float(self.dtype)):
            return False
        if len(self.windows) > 2 or self.ndim != len(self.windows) + 2:
            return False
        channels, filters = self.src.shape[1], self.shape[1]
        down, *across = self.windows
        row = channels * math.prod(
            w.extent + w.before + max(w.after, 0) for w in across
        )
        return (
            (self.groups == 1 or self.groups == channels == filters)
            and filters >= VECTOR_WIDTH
            and (down.span + down.stride) * row <= _MOST_STAGED
            and (is_constant or self.size // filters >= _PIXELS_TO_PACK)
        )

    def _repays_transposing(self) -> bool:
        ends = self.size + self.src.size
        repays = self.size * self._cost() >= _TERMS_TO_TRANSPOSE * ends
        area = math.prod(self.shape[2:])
        repays |= self.groups > 1 and area < _SMALL_PLANE
        return repays and ends <= _MOST_TRANSPOSED

    def _covering(self, part: Selection) -> Selection:
        axis = self.ndim - self._core_axes  # of the filters
        filters = part[axis]
        if self.groups > 1:
            filters = filled(filters, self.shape[axis] // self.groups)
        axes = zip(self.windows, map(as_range, part[axis + 1 :]), strict=True)
        return (*part[:axis], filters, *(along.meeting_data(r) for along, r in axes))

    def _narrowed(self, part: Selection) -> Narrowing:
        axis = self.ndim - self._core_axes
        axes = list(zip(self.windows, map(as_range, part[axis + 1 :]), strict=True))
        covered = [along.under(r) or range(along.extent) for along, r in axes]
        groups, each = range(1), self.weight.shape[1]
        if self.groups > 1:
            filters, shared = as_range(part[axis]), self.shape[axis] // self.groups
            groups = range(filters.start // shared, filters.stop // shared)
        src = (*part[:axis], range(groups.start * each, groups.stop * each), *covered)
        needed = [src, (part[axis], *whole(self.weight)[1:]), (part[axis],)]
        windows = tuple(w.only(r, c) for (w, r), c in zip(axes, covered, strict=True))
        return needed[: len(self._operands)], self._resized(
            part, windows=windows, groups=len(groups)
        )


def settings(windows: Sequence[Windows]) -> dict[str, Any]:
    """Return the arguments of :func:`conv` that give these windows."""
    return {
        "stride": [along.stride for along in windows],
        "padding": [(along.before, max(along.after, 0)) for along in windows],
        "dilation": [along.dilation for along in windows],
    }


def conv(
    src: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> ConvExp:
    r"""Convolve: slide each filter over the source, and sum the products under it.

    .. math::

        out[n, f, i] = bias[f] + \sum_{c,\, k} weight[f, c, k] \;
        src[n, c, i \cdot stride + k \cdot dilation - padding]

    As in deep-learning libraries, and unlike in ``np.convolve``, the filter is not
    flipped. With 2 or 3 spatial axes, ``i`` and ``k`` stand for one index on each.

    Parameters
    ----------
    src : Exp or array_like, shape (N, C, ...)
        A batch of ``N`` inputs with ``C`` channels and 1 to 3 spatial axes. The batch
        axis may be left out.
    weight : Exp or array_like, shape (F, C / groups, ...)
        ``F`` filters, one for each output channel.
    bias : Exp or array_like, shape (F,), optional
    stride, dilation : int, or one for each spatial axis
        The step from one window to the next, and the step between the source elements
        that one window reads.
    padding : int, or an int or ``(before, after)`` for each spatial axis
        How many zeros surround the source.
    groups : int
        Split the channels and the filters into this many groups. A filter reads only
        the channels of its own group. With ``groups=C`` the convolution is *depthwise*.

    Returns
    -------
    ConvExp
        Lazy, of shape ``(N, F, ...)``, in the operands' promoted dtype. Integers wrap
        around on overflow.

    Examples
    --------
    >>> sr.conv([[[1, 2, 4, 8]]], [[[-1, 1]]], padding=((1, 0),)).numpy()
    array([[[1, 1, 2, 4]]])
    """
    return ConvExp(
        src,
        weight,
        bias,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
    )
