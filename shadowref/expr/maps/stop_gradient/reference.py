"""Cutting a path that a gradient would take."""

from shadowref.core import Call, Index, Kind, Operand, Scalar
from shadowref.core.families import CompositeExp


class StopGradientExp(CompositeExp):
    """The lazy result of :func:`stop_gradient`.

    Attributes
    ----------
    src : Exp
        The operand.
    """

    kind = Kind.MAPPER
    _function = "stop_gradient"
    _operand_names = ("src",)

    def __init__(self, src: Operand) -> None:
        self.src = Call("stop_gradient").as_stored("src", src)
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(*index)

    def _only_moves(self) -> bool:
        return True


def stop_gradient(src: Operand) -> StopGradientExp:
    r"""Return the same values, but have :func:`grad` treat them as constants.

    .. math:: out[i] = src[i]

    Parameters
    ----------
    src : Exp or array_like

    Returns
    -------
    StopGradientExp
        Lazy, with the shape and dtype of ``src``. It costs nothing to evaluate.

    Examples
    --------
    >>> x = sr.Tensor(3.0)
    >>> float(sr.grad(x * sr.stop_gradient(x), x))  # that of x * x would be 6
    3.0
    """
    return StopGradientExp(src)
