"""Transposed convolution: each source element stamps the filters onto the output."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from shadowref.core import Call, Exp, Index, Operand, Windows, spatial
from shadowref.core.spatial import Padding, PerAxis
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to
from shadowref.expr.products.conv.reference import Filtered, settings

#: From this stride on, each phase of the output is too sparse to be written alone.
_WIDE_STRIDE = 8


class ConvTransposeExp(Filtered):
    """The lazy result of :func:`conv_transpose`.

    Its windows lie on the *output*, one for each source element.
    """

    _function = "conv_transpose"

    def __init__(
        self,
        src: Operand,
        weight: Operand,
        bias: Operand | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        output_padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> None:
        call = Call("conv_transpose")
        self._set_operands(call, src, weight, bias)
        self.groups = call.integer("groups", groups, least=1)
        channels, per_group, *sizes = self.weight.shape
        given, *numbers = self.src.shape[-1 - len(sizes) :]
        if given != channels or channels % self.groups:
            raise call.error(
                f"weight has shape {self.weight.shape}, but src has {given} channels "
                f"and groups={groups}. It must be (channels, filters / groups, ...), "
                "and groups must divide the channels."
            )
        axes = zip(
            numbers,
            sizes,
            spatial.per_axis(call, "stride", stride, len(sizes)),
            spatial.per_axis(call, "dilation", dilation, len(sizes)),
            spatial.pads(call, padding, len(sizes)),
            spatial.per_axis(call, "output_padding", output_padding, len(sizes), 0),
            strict=True,
        )
        self.windows = tuple(_stamps(*axis) for axis in axes)
        extents = [along.extent for along in self.windows]
        if min(extents) < 1:
            raise call.error(
                f"padding={padding!r} is cut off the output, and would leave its "
                f"spatial axes {tuple(extents)}. Each needs at least 1."
            )
        self._set_shape(call, per_group * self.groups, extents)

    def _factors(self, batch: Index, f: int, at: Index) -> Iterator[tuple[Any, Any]]:
        group, own = divmod(f, self.weight.shape[1])
        channels = self.weight.shape[0] // self.groups
        axes = zip(self.windows, at, strict=True)
        meetings = list(itertools.product(*(along.meetings(i) for along, i in axes)))
        for c in range(group * channels, (group + 1) * channels):
            for meeting in meetings:
                place, tap = zip(*meeting, strict=True)
                yield self.src.at(*batch, c, *place), self.weight.at(c, own, *tap)

    def _for_vectors(self) -> Exp:
        """Turn the phases of a wide stride along the last axis into more filters.

        Output ``i * stride + r`` meets only the taps ``q * stride + r``. So each ``r``
        is a filter of its own, with a stride of 1. A lone stamp is as wide as a stride.
        """
        *others, last = self.windows
        phases = last.size if last.number == 1 else last.stride
        taps, spare = divmod(last.size, phases)
        if phases < _WIDE_STRIDE or spare or last.dilation > 1 or last.after < 0:
            return self
        weight = self.weight.reshape(*self.weight.shape[:-1], taps, phases)
        weight = weight.transpose(0, 1, -1, *range(2, weight.ndim - 1))
        weight = weight.reshape(weight.shape[0], -1, *weight.shape[3:])
        bias = self.bias
        if bias is not None:
            bias = broadcast_to(bias[:, None], (bias.size, phases)).reshape(-1)
        windows = *others, _stamps(last.number, taps, 1, 1, (0, 0), 0)
        apart = stamped(self.src, weight, windows, self.groups, bias)
        axis = self.ndim - len(windows)
        apart = apart.reshape(*self.shape[:axis], phases, *apart.shape[axis:])
        woven = apart.transpose(*range(axis), *range(axis + 1, apart.ndim), axis)
        rows = woven.reshape(*self.shape[:-1], -1)
        return rows[..., last.before : last.before + last.extent]


def stamped(
    src: Exp,
    weight: Exp,
    windows: Sequence[Windows],
    groups: int,
    bias: Exp | None = None,
) -> Exp:
    """Return the transposed convolution whose output these windows lie on."""
    left_over = [max(-along.after, 0) for along in windows]
    return ConvTransposeExp(
        src, weight, bias, **settings(windows), output_padding=left_over, groups=groups
    )


def _stamps(
    number: int, size: int, stride: int, dilation: int, pad: tuple[int, int], extra: int
) -> Windows:
    """Return the windows of the convolution that this one is the transpose of."""
    windows = Windows(0, size, stride, pad[0], number, dilation)
    covered = (number - 1) * stride + windows.span
    return windows._replace(extent=covered - sum(pad) + extra)


def conv_transpose(
    src: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> ConvTransposeExp:
    r"""Compute a transposed convolution: spread each element over an output window.

    .. math::

        out[n, f, j] = bias[f] + \sum_{c,\, i,\, k} weight[c, f, k] \; src[n, c, i]
        \quad \text{where } j = i \cdot stride + k \cdot dilation - padding

    It is the gradient of :func:`conv` with respect to ``src``. Networks also use it to
    upsample with learnt weights.

    Parameters
    ----------
    src : Exp or array_like, shape (N, C, ...)
        A batch of ``N`` inputs with ``C`` channels and 1 to 3 spatial axes. The batch
        axis may be left out.
    weight : Exp or array_like, shape (C, F / groups, ...)
    bias : Exp or array_like, shape (F,), optional
    stride, dilation, groups
        As for :func:`conv`.
    padding : int, or an int or ``(before, after)`` for each spatial axis
        How many elements are cut off each end of the output.
    output_padding : int, or one for each spatial axis
        How many elements the output is then extended by, at the end of each spatial
        axis. With a stride above 1, :func:`conv` gives the same output size for several
        input sizes, and this argument chooses which of them to restore.

    Returns
    -------
    ConvTransposeExp
        Lazy, of shape ``(N, F, ...)``, in the operands' promoted dtype. Integers wrap
        around on overflow.

    Examples
    --------
    >>> sr.conv_transpose([[[1, 10]]], [[[1, 2, 3]]], stride=2).numpy()
    array([[[ 1,  2, 13, 20, 30]]])
    """
    return ConvTransposeExp(
        src,
        weight,
        bias,
        stride=stride,
        padding=padding,
        output_padding=output_padding,
        dilation=dilation,
        groups=groups,
    )
