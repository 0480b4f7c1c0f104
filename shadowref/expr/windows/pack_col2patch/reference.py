"""col2im: add each column of a matrix back onto the patch that it stands for."""

from collections.abc import Iterator, Sequence

from shadowref.core import Call, Index, Operand, Pair, Scalar
from shadowref.core.indices import ravel
from shadowref.core.reducers import SUM
from shadowref.expr.windows.unpack_patch2col.reference import PatchExp


class PackColToPatchXExp(PatchExp):
    """The lazy result of :func:`pack_col2patch`.

    Attributes
    ----------
    src : Exp
        The matrix with one patch in each column.
    """

    _function = "pack_col2patch"
    _operand_names = ("src",)

    def __init__(
        self,
        mat: Operand,
        imshape: Sequence[int],
        psize: Pair,
        pstride: Pair = 1,
        pdilate: Pair = 1,
    ) -> None:
        call = Call("pack_col2patch")
        imshape = call.shape("imshape", imshape)
        if len(imshape) < 3:
            raise call.error(f"imshape={imshape} must end in (channels, height, width)")
        shape = self._measure(call, imshape, psize, pstride, pdilate)
        self.src = call.shaped("mat", mat, shape, f"the patches of imshape={imshape}")
        super().__init__(imshape, call.summable(self.src.dtype))

    def _at(self, index: Index) -> Scalar:
        *batch, channel, y, x = index
        down = (self.psize_y, self.pdilate_y, self.pstride_y, self.o_height)
        across = (self.psize_x, self.pdilate_x, self.pstride_x, self.o_width)
        copies = (
            self.src.at(
                ravel((channel, tap_y, tap_x), self._taps),
                ravel((*batch, patch_y, patch_x), self._patches),
            )
            for tap_y, patch_y in _landing_on(y, *down)
            for tap_x, patch_x in _landing_on(x, *across)
        )
        return SUM.reduce(copies, self.dtype)

    def _cost(self) -> float:
        return self.psize_y * self.psize_x

    def _fan_in(self) -> list[float]:
        return [self.src.size / (self.size or 1)]


def _landing_on(
    position: int, taps: int, dilate: int, stride: int, patches: int
) -> Iterator[tuple[int, int]]:
    """Yield each (tap, patch) with ``patch * stride + tap * dilate == position``."""
    for tap in range(taps):
        patch, miss = divmod(position - tap * dilate, stride)
        if miss == 0 and 0 <= patch < patches:
            yield tap, patch


def pack_col2patch(
    mat: Operand,
    imshape: Sequence[int],
    psize: Pair,
    pstride: Pair = 1,
    pdilate: Pair = 1,
) -> PackColToPatchXExp:
    r"""Add the columns of a matrix back onto the images (col2im).

    .. math::

        out[n, c, p, q] = \sum_{y s_y + i d_y = p,\; x s_x + j d_x = q}
        mat[(c, i, j), (n, y, x)]

    Each pixel is the sum of all the entries that :func:`unpack_patch2col` would copy
    from it. That makes this function the gradient (the adjoint) of unpacking. It undoes
    unpacking only if every pixel lies in exactly one patch.

    Parameters
    ----------
    mat : Exp or array_like
        One patch in each column, in the shape that :func:`unpack_patch2col` gives for
        images of shape ``imshape``.
    imshape : sequence of int
        The output's shape, ``(..., channels, height, width)``.
    psize, pstride, pdilate : int or (int, int)
        As given to :func:`unpack_patch2col`.

    Returns
    -------
    PackColToPatchXExp
        Lazy, with the dtype of ``mat``. Pixels in no patch are 0.

    Examples
    --------
    >>> sr.pack_col2patch([[1, 2], [10, 20]], (1, 1, 3), psize=(1, 2)).numpy()
    array([[[ 1, 12, 20]]])
    """
    return PackColToPatchXExp(mat, imshape, psize, pstride, pdilate)
