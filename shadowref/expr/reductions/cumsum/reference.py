"""Running totals, which kernel authors call a prefix sum or a scan."""

import math

from shadowref.core import Call, Index, Kind, Operand, Scalar, dtypes
from shadowref.core.families import NarrowableExp, Narrowing
from shadowref.core.indices import with_item
from shadowref.core.reducers import SUM, Reducer
from shadowref.core.selections import Selection, filled


class ScanExp(NarrowableExp):
    """What ``cumsum`` and ``cumprod`` share: each element reduces all up to its own.

    Attributes
    ----------
    src : Exp
        The operand.
    axis : int
        The axis that the totals run along, counted from the front.
    """

    kind = Kind.COMPLEX
    _reducer: Reducer
    _operand_names = ("src",)
    _parameter_names = ("axis",)

    def __init__(self, src: Operand, axis: int) -> None:
        call = Call(self._label())
        self.src = call.operand("src", src)
        self.axis = call.axis("axis", axis, self.src.ndim)
        super().__init__(self.src.shape, dtypes.of_sum(self.src.dtype))

    def _at(self, index: Index) -> Scalar:
        so_far = range(index[self.axis] + 1)
        terms = (self.src.at(*with_item(index, self.axis, k)) for k in so_far)
        return self._reducer.reduce(terms, self.dtype)

    def _around(self) -> tuple[int, int, int]:
        """Return the shape as ``(outer, extent, inner)``."""
        before, after = self.shape[: self.axis], self.shape[self.axis + 1 :]
        return math.prod(before), self.shape[self.axis], math.prod(after)

    def _cost(self) -> float:
        return 1

    def _covering(self, part: Selection) -> Selection:
        return with_item(part, self.axis, range(filled(part[self.axis]).stop))

    def _narrowed(self, part: Selection) -> Narrowing:
        return [part], self._resized(part)


class CumsumExp(ScanExp):
    """The lazy result of :func:`cumsum`."""

    _function = "cumsum"
    _reducer = SUM


def cumsum(src: Operand, axis: int | None = None) -> CumsumExp:
    r"""Take the cumulative sum, as ``np.cumsum`` does. ``src.cumsum`` is the same.

    .. math:: out[i] = \sum_{k \le i} src[k]

    Parameters
    ----------
    src : Exp or array_like
    axis : int, optional
        By default ``src`` is flattened first.

    Returns
    -------
    CumsumExp
        Lazy. Integers and bools are added in 64 bits. For 16-bit floats the running
        total is kept in float32 or wider, and only the outputs are rounded to 16 bits.

    Examples
    --------
    >>> sr.cumsum([[1, 2, 3], [4, 5, 6]], axis=1).numpy()
    array([[ 1,  3,  6],
           [ 4,  9, 15]])
    """
    source = Call("cumsum").operand("src", src)
    if axis is None or not source.ndim:
        source = source if source.ndim == 1 else source.ravel()
    return CumsumExp(source, 0 if axis is None else axis)
