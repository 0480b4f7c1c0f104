"""Cross-entropy: how unlikely each row's scores make its right class."""

import numpy as np

from shadowref.core import Call, Index, Operand, Scalar, ops
from shadowref.core.families import BatchedExp, IndexedExp, Indices, LayerExp
from shadowref.core.indices import as_index
from shadowref.core.layers import shifted_log_sum


class CrossEntropyExp(LayerExp, BatchedExp, IndexedExp):
    """The lazy result of :func:`cross_entropy`.

    Attributes
    ----------
    logits : Exp
        The scores.
    label : Exp
        Each row's class. The label of an ignored row is replaced by 0, so that one
        range check works for every row.
    ignored : Exp or None
        Whether each row is ignored.
    """

    _function = "cross_entropy"
    _operand_names = ("logits", "label", "ignored")
    _core_axes, _batched_names = 0, _operand_names

    def __init__(
        self, logits: Operand, label: Operand, *, ignore_index: int | None = None
    ) -> None:
        call = Call("cross_entropy")
        self.logits = call.floats(
            "logits", call.operand("logits", logits, "..., classes")
        )
        rows, why = self.logits.shape[:-1], "one for each row of logits, classes last"
        self.label = call.indices("label", call.shaped("label", label, rows, why))
        self.ignored = None
        if ignore_index is not None:
            self.ignored = ops.eq(
                self.label, call.integer("ignore_index", ignore_index)
            )
            self.label = ops.where(self.ignored, 0, self.label)
        super().__init__(rows, self.logits.dtype)

    def _at(self, index: Index) -> Scalar:
        classes = self.logits.shape[-1]
        right = as_index(self.label.at(*index), classes, "cross_entropy", "label")
        if self.ignored is not None and self.ignored.at(*index):
            return 0
        scores = [np.float64(self.logits.at(*index, k)) for k in range(classes)]
        highest, log_sum = shifted_log_sum(scores)
        return log_sum + (highest - scores[right])

    def _indices(self) -> Indices:
        return Indices("label", self.label, range(self.logits.shape[-1]))

    def _fan_in(self) -> list[float]:
        return [self.logits.shape[-1], 1.0, 1.0][: len(self._operands)]


def cross_entropy(
    logits: Operand, label: Operand, *, ignore_index: int | None = None
) -> CrossEntropyExp:
    r"""Give each row's loss: minus the log of the softmax probability of its label.

    .. math::

        out[\ldots] = \log \sum_j e^{logits[\ldots, j]} - logits[\ldots, label[\ldots]]

    Parameters
    ----------
    logits : Exp or array_like of floats, shape (..., N)
        Scores, before any softmax.
    label : Exp or array_like, shape (...)
        The correct class of each row: whole numbers from 0 to ``N - 1``. Any other
        value, except ``ignore_index``, raises ``IndexError`` at evaluation.
    ignore_index : int, optional
        A label that marks a row to leave out. Its loss is 0, so to average the others
        divide the sum by ``(label != ignore_index).sum()``.

    Returns
    -------
    CrossEntropyExp
        Lazy, with the shape of ``label`` and the dtype of ``logits``.

    Examples
    --------
    >>> logits = [[0.0, 0.0], [1.0, 2.0]]
    >>> sr.cross_entropy(logits, [1, -100], ignore_index=-100).numpy().round(3)
    array([0.693, 0.   ])
    """
    return CrossEntropyExp(logits, label, ignore_index=ignore_index)
