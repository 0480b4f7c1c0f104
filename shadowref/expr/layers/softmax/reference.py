"""Softmax: scores become probabilities."""

import numpy as np

from shadowref.core import Call, Exp, Index, Kind, Operand, Scalar
from shadowref.core.families import BatchedExp
from shadowref.core.layers import along_axis, remembered
from shadowref.core.reducers import exact_sum


class SoftmaxExp(BatchedExp):
    """The lazy result of :func:`softmax`.

    Attributes
    ----------
    src : Exp
        The scores.
    """

    kind = Kind.COMPLEX
    _function = "softmax"
    _operand_names = ("src",)

    def __init__(self, src: Operand) -> None:
        call = Call("softmax")
        self.src = call.floats("src", call.operand("src", src, "..., classes"))
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        highest, total = self._statistics(*index[:-1])
        return self.dtype.type(np.exp(float(self.src.at(*index)) - highest) / total)

    @remembered
    def _statistics(self, *row: int) -> tuple[float, float]:
        scores = [float(self.src.at(*row, k)) for k in range(self.shape[-1])]
        # Shifting every score changes no ratio, and now no exp can overflow.
        highest = max(scores)
        return highest, exact_sum(np.exp(score - highest) for score in scores)

    def _cost(self) -> float:
        return 12


def softmax(src: Operand, axis: int = -1) -> Exp:
    r"""Turn each row of scores into probabilities that sum to 1.

    .. math:: out[\ldots, k] = e^{src[\ldots, k]} \Big/ \sum_j e^{src[\ldots, j]}

    Parameters
    ----------
    src : Exp or array_like of floats, shape (..., classes)
        Large scores do not overflow, and ``-inf`` gives 0. A row that holds NaN or
        ``+inf``, or nothing but ``-inf``, gives NaN throughout.
    axis : int
        The axis of the classes, if it is not the last.

    Returns
    -------
    Exp
        Lazy, with the shape and dtype of ``src``. It is a :class:`SoftmaxExp` if
        ``axis`` is the last axis. Otherwise transposes move that axis to the end and
        back again.

    Examples
    --------
    >>> sr.softmax([1000.0, 1000.0, -np.inf]).numpy()
    array([0.5, 0.5, 0. ])
    """
    return along_axis(Call("softmax"), SoftmaxExp, src, axis)
