"""A matrix product that computes its operands as it goes."""

from shadowref.core import Call, Operand
from shadowref.expr.products.dot.reference import DotExp


class ImplicitGEMMExp(DotExp):
    """The lazy result of :func:`implicit_dot`.

    Attributes
    ----------
    prod_size : int
        The number of terms in each sum.
    """

    _function = "implicit_dot"

    def __init__(self, lhs: Operand, rhs: Operand) -> None:
        call = Call("implicit_dot")
        left = call.operand("lhs", lhs, "rows, columns")
        self.prod_size = left.shape[1]
        super().__init__(left, call.operand("rhs", rhs, "rows, columns"))

    def _fan_in(self) -> list[float]:
        # Claiming to read each element once leaves the planner no reason to store any.
        return [factor.size / (self.size or 1) for factor in (self.lhs, self.rhs)]


def implicit_dot(lhs: Operand, rhs: Operand) -> ImplicitGEMMExp:
    r"""Multiply two matrices without storing a lazy operand in a temporary array.

    .. math:: out[i, j] = \sum_k lhs[i, k] \; rhs[k, j]

    Both this function and :func:`dot` compute a lazy operand block by block, as the
    product needs it. If the operand is costly and would be computed many times over,
    :func:`dot` stores it first. This function recomputes it instead, to save memory. An
    operand that is itself a product or a reduction is still stored first.

    Parameters
    ----------
    lhs, rhs : Exp or array_like, shape (rows, columns)

    Returns
    -------
    ImplicitGEMMExp
        Lazy, in the promoted dtype.

    Examples
    --------
    >>> patches = sr.unpack_patch2col([[[1, 2, 4, 8]]], psize=(1, 2))
    >>> sr.implicit_dot([[-1, 1]], patches).numpy()  # a convolution
    array([[1, 2, 4]])
    """
    return ImplicitGEMMExp(lhs, rhs)
