"""The gradient of cross-entropy with respect to the scores under a softmax."""

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index


class SoftmaxGradExp(IndexedExp):
    """The lazy result of :func:`softmax_grad`.

    Attributes
    ----------
    src : Exp
        The probabilities.
    label : Exp
        The correct class of each row.
    """

    _function = "softmax_grad"
    _operand_names = ("src", "label")

    def __init__(self, src: Operand, label: Operand) -> None:
        call = Call("softmax_grad")
        self.src = call.floats("src", call.operand("src", src, "..., classes"))
        self.label = call.indices("label", call.per_row("label", label, self.src))
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *row, k = index
        label = as_index(self.label.at(*row), self.shape[-1], "softmax_grad", "label")
        probability = self.src.at(*index)
        return probability - 1 if k == label else probability

    def _indices(self) -> Indices:
        return Indices("label", self.label, range(self.shape[-1]))

    def _cost(self) -> float:
        return 1


def softmax_grad(src: Operand, label: Operand) -> SoftmaxGradExp:
    r"""Subtract 1 from the probability of each row's correct class.

    .. math:: out[\ldots, k] = src[\ldots, k] - [k = label[\ldots]]

    That is the gradient of the cross-entropy loss, ``-log(softmax(scores)[label])``,
    with respect to the scores.

    Parameters
    ----------
    src : Exp or array_like of floats, shape (..., classes)
        The *output* of :func:`softmax`.
    label : Exp or array_like, shape (...)
        The correct class of each row, from 0 to ``classes - 1``, as integers or as
        floats that hold whole numbers. Any other value raises ``IndexError`` at
        evaluation.

    Returns
    -------
    SoftmaxGradExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.softmax_grad([[0.25, 0.75]], [1]).numpy()
    array([[ 0.25, -0.25]])
    """
    return SoftmaxGradExp(src, label)
