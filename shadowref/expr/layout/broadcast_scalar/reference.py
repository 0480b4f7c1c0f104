"""Stretching one element to any shape."""

from collections.abc import Sequence

from shadowref.core import Call, Index, MakeTensorExp, Operand, Scalar


class BroadcastScalarExp(MakeTensorExp):
    """The lazy result of :func:`broadcast_scalar`.

    Attributes
    ----------
    src : Exp
        The operand, of one element.
    """

    _function = "broadcast_scalar"
    _operand_names = ("src",)

    def __init__(self, src: Operand, shape: Sequence[int]) -> None:
        call = Call("broadcast_scalar")
        self.src = call.as_stored("src", src)
        if self.src.size != 1:
            raise call.error(
                f"src must have one element, not the shape {self.src.shape}"
            )
        super().__init__(shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(*[0] * self.src.ndim)


def broadcast_scalar(src: Operand, shape: Sequence[int]) -> BroadcastScalarExp:
    r"""Repeat the only element of a tensor everywhere.

    .. math:: out[i_0, i_1, \ldots] = src[0]

    Parameters
    ----------
    src : Exp or array_like
        It must have exactly one element. That element is read again at each evaluation,
        whereas a Python number is fixed when the expression is built.
    shape : sequence of int

    Returns
    -------
    BroadcastScalarExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.broadcast_scalar([7], (1, 3)).numpy()
    array([[7, 7, 7]])
    """
    return BroadcastScalarExp(src, shape)
