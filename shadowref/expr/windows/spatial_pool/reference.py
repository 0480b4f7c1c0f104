"""Pooling: slide a window over each image and reduce what it covers."""

from shadowref.core import Call, Index, Operand, Pair, ReducerLike, Scalar, Windows
from shadowref.core.families import NarrowableExp, Narrowing
from shadowref.core.selections import Selection, as_range, filled


class PoolingExp(NarrowableExp):
    """The lazy result of :func:`pool`.

    Attributes
    ----------
    src : Exp
        The operand.
    reducer : Reducer
        What turns a window into one value.
    ksize_y, ksize_x : int
        The window's height and width.
    kstride_y, kstride_x : int
        The step from one window to the next, down and across.
    src_height, src_width : int
        The image's size. A window that reaches past the image is cut off at the edge.
    """

    _function = "pool"
    _operand_names = ("src",)
    _parameter_names = ("reducer", "ksize_y", "ksize_x", "kstride_y", "kstride_x")

    def __init__(
        self,
        src: Operand,
        reducer: ReducerLike,
        ksize: Pair,
        kstride: Pair | None = None,
        *,
        pshape: Pair | None = None,
    ) -> None:
        call = Call("pool")
        self.src = call.operand("src", src, "..., height, width")
        self.reducer = call.reducer(reducer, self.src.dtype)
        ksize, kstride = call.window(self.src, ksize, kstride)
        self.ksize_y, self.ksize_x = ksize
        self.kstride_y, self.kstride_x = kstride
        *batch, self.src_height, self.src_width = self.src.shape
        if pshape is None:  # one window at the origin, one more per stride to spare
            pshape = (
                1 + (self.src_height - self.ksize_y) // self.kstride_y,
                1 + (self.src_width - self.ksize_x) // self.kstride_x,
            )
        super().__init__((*batch, *call.pair("pshape", pshape, 0)), self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *batch, y, x = index
        top, left = y * self.kstride_y, x * self.kstride_x
        rows = range(top, min(top + self.ksize_y, self.src_height))  # see pshape
        columns = range(left, min(left + self.ksize_x, self.src_width))
        window = (self.src.at(*batch, i, j) for i in rows for j in columns)
        return self.reducer.reduce(window, self.dtype)

    def _windows(self) -> tuple[Windows, Windows]:
        return (
            Windows(self.src_height, self.ksize_y, self.kstride_y, 0, self.shape[-2]),
            Windows(self.src_width, self.ksize_x, self.kstride_x, 0, self.shape[-1]),
        )

    def _cost(self) -> float:
        return self.ksize_y * self.ksize_x

    def _fan_in(self) -> list[float]:
        return [self._cost()]

    def _covering(self, part: Selection) -> Selection:
        # From 0 if the first window lies outside the image, so that some of it is read.
        axes = zip(self._windows(), map(filled, part[-2:]), strict=True)
        return (*part[:-2], *(r if w.under(r) else range(r.stop) for w, r in axes))

    def _narrowed(self, part: Selection) -> Narrowing:
        rows, columns = map(as_range, part[-2:])
        down, across = self._windows()
        needed = (*part[:-2], down.under(rows), across.under(columns))
        ksize = min(down.size, len(needed[-2])), min(across.size, len(needed[-1]))
        kstride, pshape = (down.stride, across.stride), (len(rows), len(columns))
        return [needed], lambda src: pool(
            src, self.reducer, ksize, kstride, pshape=pshape
        )


def pool(
    src: Operand,
    reducer: ReducerLike,
    ksize: Pair,
    kstride: Pair | None = None,
    *,
    pshape: Pair | None = None,
) -> PoolingExp:
    r"""Reduce each window of the last two axes to one value.

    .. math:: out[y, x] = \bigoplus_{i < k_y,\; j < k_x} src[y s_y + i,\; x s_x + j]

    Parameters
    ----------
    src : Exp or array_like, shape (..., height, width)
    reducer : {"sum", "maximum", "minimum"} or Reducer
        The :math:`\oplus` above. NaN propagates.
    ksize, kstride : int or (int, int)
        The window's size :math:`k` and the step :math:`s` between windows, as
        ``(y, x)``. By default the step equals the size, so windows do not overlap.
    pshape : int or (int, int), optional
        The output's height and width, by default ``(size - k) // s + 1``. With a larger
        value, windows are cut off at the image's edge. A window wholly outside the
        image gives the reducer's identity: 0 for a sum, or the dtype's lowest or
        highest value for a maximum or minimum.

    Returns
    -------
    PoolingExp
        Lazy, with the dtype of ``src``. :func:`unpool` gives its gradient.

    Examples
    --------
    >>> image = [[1.0, 5, 2, 0, 9], [3, 4, 8, 6, 9]]
    >>> sr.pool(image, "maximum", 2).numpy()  # no whole window reaches the nines
    array([[5., 8.]])
    """
    return PoolingExp(src, reducer, ksize, kstride, pshape=pshape)
