"""Log-softmax: scores become the logarithms of probabilities."""

import numpy as np

from shadowref.core import Call, Exp, Index, Operand, Scalar
from shadowref.core.families import BatchedExp, LayerExp
from shadowref.core.layers import along_axis, remembered, shifted_log_sum


class LogSoftmaxExp(LayerExp, BatchedExp):
    """The lazy result of :func:`log_softmax` along the last axis.

    Attributes
    ----------
    src : Exp
        The scores.
    """

    _function = "log_softmax"
    _operand_names = ("src",)

    def __init__(self, src: Operand) -> None:
        call = Call("log_softmax")
        self.src = call.floats("src", call.operand("src", src, "..., classes"))
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        highest, log_sum = self._statistics(*index[:-1])
        return (np.float64(self.src.at(*index)) - highest) - log_sum

    @remembered
    def _statistics(self, *row: int) -> tuple[np.float64, np.float64]:
        classes = range(self.shape[-1])
        return shifted_log_sum([np.float64(self.src.at(*row, k)) for k in classes])


def log_softmax(src: Operand, axis: int = -1) -> Exp:
    r"""Take the logarithm of :func:`softmax`, accurately even for tiny probabilities.

    .. math:: out[\ldots, k] = src[\ldots, k] - \log \sum_j e^{src[\ldots, j]}

    Parameters
    ----------
    src : Exp or array_like of floats
        A row that holds NaN or ``+inf``, or nothing but ``-inf``, gives NaN throughout.
    axis : int
        The axis of the classes.

    Returns
    -------
    Exp
        Lazy, with the shape and dtype of ``src``. It is a :class:`LogSoftmaxExp` if
        ``axis`` is the last axis. Otherwise transposes move that axis to the end and
        back again.

    Examples
    --------
    >>> sr.log_softmax([0.0, -1000.0]).numpy()
    array([    0., -1000.])
    """
    return along_axis(Call("log_softmax"), LogSoftmaxExp, src, axis)
