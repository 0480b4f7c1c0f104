"""Stretching a vector along every other axis."""

from collections.abc import Sequence

from shadowref.core import Call, Index, MakeTensorExp, Operand, Scalar


class Broadcast1DExp(MakeTensorExp):
    """The lazy result of :func:`broadcast` and :func:`repmat`.

    Attributes
    ----------
    src : Exp
        The vector.
    dimcast : int
        The output axis that it lies along, counted from the front.
    """

    _function = "broadcast"
    _operand_names = ("src",)
    _parameter_names = ("dimcast",)

    def __init__(self, src: Operand, shape: Sequence[int], dimcast: int) -> None:
        call = Call("broadcast")
        self.src = call.as_stored("src", src, "length")
        shape = call.shape("shape", shape)
        self.dimcast = call.axis("dimcast", dimcast, len(shape))
        if shape[self.dimcast] != self.src.size:
            raise call.error(
                f"src has {self.src.size} elements, but axis dimcast={dimcast} of "
                f"shape={shape} has {shape[self.dimcast]}"
            )
        super().__init__(shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(index[self.dimcast])


def broadcast(src: Operand, shape: Sequence[int], dimcast: int) -> Broadcast1DExp:
    r"""Lay a vector along one axis and repeat it along all the others.

    .. math:: out[i_0, i_1, \ldots] = src[i_{dimcast}]

    Parameters
    ----------
    src : Exp or array_like, shape (length,)
    shape : sequence of int
        The output's shape, with ``shape[dimcast] == length``.
    dimcast : int
        The output axis that the vector lies along. For example, it is 1 for a bias per
        channel in an array of shape ``(batch, channels, height, width)``.

    Returns
    -------
    Broadcast1DExp
        Lazy, with the dtype of ``src``. :func:`sumall_except_dim` gives its gradient.

    Examples
    --------
    >>> sr.broadcast([1, 2], (2, 3), dimcast=0).numpy()
    array([[1, 1, 1],
           [2, 2, 2]])
    """
    return Broadcast1DExp(src, shape, dimcast)


def repmat(src: Operand, nrow: int) -> Broadcast1DExp:
    """Make a matrix whose every row is one vector.

    Parameters
    ----------
    src : Exp or array_like, shape (length,)
    nrow : int

    Returns
    -------
    Broadcast1DExp
        Lazy, of shape ``(nrow, length)``. :func:`sum_rows` gives its gradient.

    Examples
    --------
    >>> sr.repmat([1, 2, 3], 2).numpy()
    array([[1, 2, 3],
           [1, 2, 3]])
    """
    call = Call("repmat")
    row = call.as_stored("src", src, "length")
    shape = call.shape("nrow", (call.integer("nrow", nrow, least=0), row.size))
    return Broadcast1DExp(row, shape, 1)
