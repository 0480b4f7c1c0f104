"""Cropping: a rectangle out of each image."""

from shadowref.core import Call, Index, Operand, Pair, Scalar
from shadowref.core.families import SlicingExp


class CroppingExp(SlicingExp):
    """The lazy result of :func:`crop`.

    Attributes
    ----------
    src : Exp
        The operand.
    pad_height, pad_width : int
        Rows dropped above the rectangle, and columns dropped to its left.
    src_height : int
        The source's height.
    """

    _function = "crop"
    _operand_names = ("src",)
    _parameter_names = ("pad_height", "pad_width")

    def __init__(
        self,
        src: Operand,
        oshape: Pair,
        start_height: int | None = None,
        start_width: int | None = None,
    ) -> None:
        call = Call("crop")
        self.src = call.as_stored("src", src, "..., height, width")
        *batch, self.src_height, src_width = self.src.shape
        height, width = call.pair("oshape", oshape, least=0)
        if height > self.src_height or width > src_width:
            raise call.error(
                f"oshape={(height, width)} does not fit the last two axes of src, "
                f"whose shape is {self.src.shape}"
            )
        spare_y, spare_x = self.src_height - height, src_width - width
        self.pad_height = _start(call, "start_height", start_height, spare_y)
        self.pad_width = _start(call, "start_width", start_width, spare_x)
        rows = range(self.pad_height, self.pad_height + height)
        columns = range(self.pad_width, self.pad_width + width)
        self._taken = (*map(range, batch), rows, columns)
        super().__init__((*batch, height, width), self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, y, x = index
        return self.src.at(*batch, y + self.pad_height, x + self.pad_width)


def _start(call: Call, name: str, given: int | None, spare: int) -> int:
    start = spare // 2 if given is None else call.integer(name, given, least=0)
    if start > spare:
        raise call.error(
            f"{name}={start} runs past the image; it can be {spare} at most"
        )
    return start


def crop(
    src: Operand,
    oshape: Pair,
    start_height: int | None = None,
    start_width: int | None = None,
) -> CroppingExp:
    r"""Keep a rectangle of the last two axes.

    .. math:: out[y, x] = src[y + start_y,\; x + start_x]

    Parameters
    ----------
    src : Exp or array_like, shape (..., height, width)
    oshape : int or (int, int)
        The rectangle's size, as ``(y, x)``.
    start_height, start_width : int, optional
        The rectangle's first row and column. By default it is centred: each start is
        half the difference between the two sizes, rounded down.

    Returns
    -------
    CroppingExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.crop([[1, 2, 3, 4, 5]], (1, 2)).numpy()
    array([[2, 3]])
    """
    return CroppingExp(src, oshape, start_height, start_width)
