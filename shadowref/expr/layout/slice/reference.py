"""Slicing: a box out of a tensor."""

from collections.abc import Sequence

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.views import ViewExp


class SliceExExp(ViewExp):
    """The lazy result of :func:`slice` on every axis. Assignable if its source is.

    Attributes
    ----------
    src : Exp
        The operand.
    src_shape : tuple of int
        Its shape.
    begin, end : tuple of int
        The first index on each axis, and the one after the last.
    """

    _function = "slice"

    def __init__(self, src: Operand, begin: Sequence[int], end: Sequence[int]) -> None:
        call = Call("slice")
        source = call.as_stored("src", src)
        self.src_shape = source.shape
        self.begin, self.end = call.integers("begin", begin), call.integers("end", end)
        given = f"begin={self.begin} and end={self.end}"
        if not len(self.begin) == len(self.end) == source.ndim:
            raise call.error(
                f"{given} must each have one number per axis of shape {source.shape}. "
                "To slice one axis, name it with axis=."
            )
        taken = list(map(range, self.begin, self.end))
        for kept, extent in zip(taken, source.shape, strict=True):
            if not 0 <= kept.start <= kept.stop <= extent:
                raise call.error(f"{given} are out of range for shape {source.shape}")
        super().__init__(source, taken)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(*(b + i for b, i in zip(self.begin, index, strict=True)))


class SliceExp(SliceExExp):
    """The lazy result of :func:`slice` on one axis. Assignable if its source is.

    Attributes
    ----------
    axis : int
        The sliced axis, counted from the front.
    ch_begin, ch_old : int
        The first index kept on that axis, and the axis's extent in the source.
    """

    def __init__(self, src: Operand, begin: int, end: int, axis: int) -> None:
        call = Call("slice")
        source = call.as_stored("src", src)
        self.axis = call.axis("axis", axis, source.ndim)
        self.ch_begin, self.ch_old = (
            call.integer("begin", begin),
            source.shape[self.axis],
        )
        if not 0 <= self.ch_begin <= call.integer("end", end) <= self.ch_old:
            raise call.error(
                f"begin={begin} and end={end} are out of range for axis={axis} of "
                f"shape {source.shape}"
            )
        first, last = [0] * source.ndim, list(source.shape)
        first[self.axis], last[self.axis] = begin, end
        super().__init__(source, first, last)


def slice(
    src: Operand,
    begin: int | Sequence[int],
    end: int | Sequence[int],
    axis: int | None = None,
) -> SliceExExp:
    r"""Keep a range of indices, on one axis or on all of them.

    .. math:: out[i_0, i_1, \ldots] = src[begin_0 + i_0,\; begin_1 + i_1,\; \ldots]

    Parameters
    ----------
    src : Exp or array_like
    begin, end : int, or sequence of int
        The first index to keep, and the index after the last. Give two integers
        together with ``axis``, or else two sequences with an entry for each axis.
        Unlike in Python's slices, bounds out of range are an error: they must satisfy
        ``0 <= begin <= end <= extent``.
    axis : int, optional

    Returns
    -------
    SliceExp or SliceExExp
        Lazy, with the dtype of ``src``. If ``src`` can be assigned to, so can the
        result, and assigning to it writes into ``src``.

    Examples
    --------
    >>> t = sr.Tensor([[1, 2, 3], [4, 5, 6]])
    >>> middle = sr.slice(t, 1, 2, axis=1)
    >>> middle *= 10
    >>> sr.slice(t, (1, 0), (2, 2)).numpy()
    array([[ 4, 50]])
    """
    call = Call("slice")
    if axis is None:
        return SliceExExp(src, call.integers("begin", begin), call.integers("end", end))
    return SliceExp(src, call.integer("begin", begin), call.integer("end", end), axis)
