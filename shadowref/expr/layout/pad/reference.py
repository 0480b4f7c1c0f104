"""Padding: a border around each image."""

from shadowref.core import Call, Index, Number, Operand, Pair, Scalar
from shadowref.core.families import NarrowableExp, Narrowing
from shadowref.core.selections import Selection, as_range, filled


class PaddingExp(NarrowableExp):
    """The lazy result of :func:`pad`.

    Attributes
    ----------
    src : Exp
        The operand.
    pad_y, pad_x : int
        Rows added above and below, and columns added left and right.
    src_height, src_width : int
        The image's size before padding.
    value : number
        What the border holds.
    """

    _function = "pad"
    _operand_names = ("src",)
    _parameter_names = ("pad_y", "pad_x")
    _number_name = "value"

    def __init__(self, src: Operand, pad: Pair, *, value: Number = 0) -> None:
        call = Call("pad")
        self.src = call.as_stored("src", src, "..., height, width")
        self.pad_y, self.pad_x = call.pair("pad", pad, least=0)
        self.value = call.input("value", value, self.src.dtype)
        *batch, self.src_height, self.src_width = self.src.shape
        height = self.src_height + 2 * self.pad_y
        width = self.src_width + 2 * self.pad_x
        super().__init__((*batch, height, width), self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, y, x = index
        row, column = y - self.pad_y, x - self.pad_x
        if 0 <= row < self.src_height and 0 <= column < self.src_width:
            return self.src.at(*batch, row, column)
        return self.dtype.type(self.value)

    def _fan_in(self) -> list[float]:
        return [self.src.size / (self.size or 1)]

    def _covering(self, part: Selection) -> Selection:
        return (*part[:-2], *map(filled, part[-2:]))

    def _narrowed(self, part: Selection) -> Narrowing:
        batch, (rows, columns) = part[:-2], map(as_range, part[-2:])
        down, y = _unpadded(rows, self.pad_y, self.src_height)
        across, x = _unpadded(columns, self.pad_x, self.src_width)
        border = self.pad_y, self.pad_x
        return [(*batch, down, across)], lambda src: PaddingExp(
            src, border, value=self.value
        )[..., y, x]


def _unpadded(wanted: range, pad: int, extent: int) -> tuple[range, slice]:
    """Return the image's part of ``wanted``, and ``wanted`` once that is padded."""
    first, end = (min(max(i - pad, 0), extent) for i in (wanted.start, wanted.stop))
    return range(first, end), slice(wanted.start - first, wanted.stop - first)


def pad(src: Operand, pad: Pair, *, value: Number = 0) -> PaddingExp:
    r"""Put a constant border around the last two axes.

    .. math:: out[y, x] = src[y - p_y,\; x - p_x] \text{ if that exists, else } value

    Parameters
    ----------
    src : Exp or array_like, shape (..., height, width)
    pad : int or (int, int)
        The border's thickness :math:`p` on each side, as ``(y, x)``.
    value : number
        The border's value, which must fit the dtype of ``src``. Before max pooling, use
        ``-inf``, so that the border is never the maximum.

    Returns
    -------
    PaddingExp
        Lazy, with the dtype of ``src``. :func:`crop` undoes it and gives its gradient.

    Examples
    --------
    >>> sr.pad([[1, 2]], (0, 1), value=9).numpy()
    array([[9, 1, 2, 9]])
    """
    return PaddingExp(src, pad, value=value)
