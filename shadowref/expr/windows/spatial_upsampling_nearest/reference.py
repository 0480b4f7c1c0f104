"""Upsampling: each pixel becomes a square of copies."""

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import BatchedExp


class UpSamplingNearestExp(BatchedExp):
    """The lazy result of :func:`upsampling_nearest`.

    Attributes
    ----------
    src : Exp
        The operand.
    scale : int
        How many times each element is repeated, down and across.
    src_height, src_width : int
        The image's size before upsampling.
    """

    _function = "upsampling_nearest"
    _operand_names = ("src",)
    _core_axes = 2
    _parameter_names = ("scale",)

    def __init__(self, src: Operand, scale: int) -> None:
        call = Call("upsampling_nearest")
        self.src = call.operand("src", src, "..., height, width")
        self.scale = call.integer("scale", scale, least=1)
        *batch, self.src_height, self.src_width = self.src.shape
        image = self.src_height * self.scale, self.src_width * self.scale
        super().__init__((*batch, *image), self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, y, x = index
        return self.src.at(*batch, y // self.scale, x // self.scale)


def upsampling_nearest(src: Operand, scale: int) -> UpSamplingNearestExp:
    r"""Enlarge the last two axes by repeating each element.

    .. math:: out[y, x] = src[\lfloor y / scale \rfloor,\; \lfloor x / scale \rfloor]

    Parameters
    ----------
    src : Exp or array_like, shape (..., height, width)
    scale : int

    Returns
    -------
    UpSamplingNearestExp
        Lazy, with the dtype of ``src``. ``pool(grad, "sum", scale)`` is its gradient.

    Examples
    --------
    >>> sr.upsampling_nearest([[1, 2]], 2).numpy()
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]])
    """
    return UpSamplingNearestExp(src, scale)
