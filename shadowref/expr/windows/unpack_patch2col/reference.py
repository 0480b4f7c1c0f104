"""im2col: each patch of an image becomes a column, so a convolution is a product."""

import math

from shadowref.core import Call, Index, MakeTensorExp, Operand, Pair, Scalar, Shape
from shadowref.core.indices import unravel


class PatchExp(MakeTensorExp):
    """The geometry that unpacking patches and packing them back share.

    Attributes
    ----------
    psize_y, psize_x : int
        A patch's height and width, counted in the pixels that it reads.
    pstride_y, pstride_x : int
        The step from one patch to the next.
    pdilate_y, pdilate_x : int
        The dilation: the step between the pixels that one patch reads.
    i_channel, i_height, i_width : int
        The size of one image.
    o_height, o_width : int
        How many patches fit down and across it.
    """

    _parameter_names = (
        "psize_y",
        "psize_x",
        "pstride_y",
        "pstride_x",
        "pdilate_y",
        "pdilate_x",
    )

    def _measure(
        self, call: Call, imshape: Shape, psize: Pair, pstride: Pair, pdilate: Pair
    ) -> tuple[int, int]:
        """Set the attributes, and return the shape of the matrix."""
        self.psize_y, self.psize_x = psize = call.pair("psize", psize)
        self.pstride_y, self.pstride_x = call.pair("pstride", pstride)
        self.pdilate_y, self.pdilate_x = pdilate = call.pair("pdilate", pdilate)
        *batch, self.i_channel, self.i_height, self.i_width = imshape
        spare_y = self.i_height - (self.psize_y - 1) * self.pdilate_y - 1
        spare_x = self.i_width - (self.psize_x - 1) * self.pdilate_x - 1
        if spare_y < 0 or spare_x < 0:
            raise call.error(
                f"psize={psize} with pdilate={pdilate} does not fit the last two axes "
                f"of shape {imshape}. Shrink the patch or pad the image."
            )
        self.o_height = 1 + spare_y // self.pstride_y
        self.o_width = 1 + spare_x // self.pstride_x
        #: What the matrix's row number and column number each stand for.
        self._taps = (self.i_channel, self.psize_y, self.psize_x)
        self._patches = (*batch, self.o_height, self.o_width)
        return math.prod(self._taps), math.prod(self._patches)

    def _steps(self) -> tuple[int, int, int, int]:
        """Return the strides and dilations, with unused ones cut to a machine word."""
        height, width = self.i_height, self.i_width
        return (
            min(self.pstride_y, height),
            min(self.pstride_x, width),
            min(self.pdilate_y, height),
            min(self.pdilate_x, width),
        )


class UnpackPatchToColXExp(PatchExp):
    """The lazy result of :func:`unpack_patch2col`.

    Attributes
    ----------
    img : Exp
        The images.
    """

    _function = "unpack_patch2col"
    _operand_names = ("img",)

    def __init__(
        self, img: Operand, psize: Pair, pstride: Pair = 1, pdilate: Pair = 1
    ) -> None:
        call = Call("unpack_patch2col")
        self.img = call.operand("img", img, "..., channels, height, width")
        shape = self._measure(call, self.img.shape, psize, pstride, pdilate)
        super().__init__(shape, self.img.dtype)

    def _at(self, index: Index) -> Scalar:
        row, column = index
        channel, tap_y, tap_x = unravel(row, self._taps)
        *batch, patch_y, patch_x = unravel(column, self._patches)
        y = patch_y * self.pstride_y + tap_y * self.pdilate_y
        x = patch_x * self.pstride_x + tap_x * self.pdilate_x
        return self.img.at(*batch, channel, y, x)


def unpack_patch2col(
    img: Operand, psize: Pair, pstride: Pair = 1, pdilate: Pair = 1
) -> UnpackPatchToColXExp:
    r"""Lay every patch of a batch of images out as one column of a matrix (im2col).

    .. math:: out[(c, i, j), (n, y, x)] = img[n, c,\; y s_y + i d_y,\; x s_x + j d_x]

    Parameters
    ----------
    img : Exp or array_like, shape (..., channels, height, width)
    psize, pstride, pdilate : int or (int, int)
        A patch's size, the step :math:`s` between patches and the step :math:`d`
        between the pixels of one patch (the dilation), as ``(y, x)``. Patches that
        would reach past the image are dropped.

    Returns
    -------
    UnpackPatchToColXExp
        Lazy, of shape ``(channels * psize_y * psize_x, images * o_height * o_width)``.
        Here ``o_height`` and ``o_width`` count the patches down and across one image.
        ``implicit_dot(filters, result)`` is a convolution that never stores it.

    Examples
    --------
    >>> sr.unpack_patch2col([[[1, 2, 3, 4]]], psize=(1, 2)).numpy()
    array([[1, 2, 3],
           [2, 3, 4]])
    """
    return UnpackPatchToColXExp(img, psize, pstride, pdilate)
