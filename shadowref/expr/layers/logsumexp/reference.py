"""Log-sum-exp: a smooth maximum, and the logarithm of a softmax's divisor."""

import numpy as np

from shadowref.core import Call, Exp, Index, Operand, Scalar
from shadowref.core.families import BatchedExp, LayerExp
from shadowref.core.indices import with_item
from shadowref.core.layers import shifted_log_sum, to_last


class LogSumExpExp(LayerExp, BatchedExp):
    """The lazy result of :func:`logsumexp` along the last axis.

    Attributes
    ----------
    src : Exp
        The scores.
    """

    _function = "logsumexp"
    _operand_names = ("src",)
    _core_axes = 0

    def __init__(self, src: Operand) -> None:
        call = Call("logsumexp")
        self.src = call.floats("src", call.operand("src", src, "..., classes"))
        super().__init__(self.src.shape[:-1], self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        scores = [np.float64(self.src.at(*index, k)) for k in range(self.src.shape[-1])]
        highest, log_sum = shifted_log_sum(scores)
        return highest if np.isinf(highest) else highest + log_sum

    def _fan_in(self) -> list[float]:
        return [self.src.shape[-1]]


def logsumexp(src: Operand, axis: int = -1, *, keepdims: bool = False) -> Exp:
    r"""Add up exponentials and take the logarithm, with no overflow on the way.

    .. math:: out[\ldots] = \log \sum_j e^{src[\ldots, j]}

    Parameters
    ----------
    src : Exp or array_like of floats
        A row that is empty, or all ``-inf``, gives ``-inf``.
    axis : int
        The axis to add along.
    keepdims : bool
        Leave that axis in, with extent 1.

    Returns
    -------
    Exp
        Lazy, with the dtype of ``src``. It is a :class:`LogSumExpExp`, reshaped if
        ``keepdims`` is set.

    Examples
    --------
    >>> sr.logsumexp([[1000.0, -np.inf], [0.0, 0.0]]).numpy().round(3)
    array([1.00e+03, 6.93e-01])
    """
    call = Call("logsumexp")
    operand = call.operand("src", src, "..., classes")
    place = call.axis("axis", axis, operand.ndim)
    result = LogSumExpExp(to_last(operand, place))
    return result.reshape(with_item(operand.shape, place, 1)) if keepdims else result
