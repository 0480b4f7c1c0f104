"""The gradients of attention, which store no scores either.

With weights ``p[i, j]``, the gradient at a weight is ``grad[i] . v[j]``, its *slope*.
The gradient at a score is ``p[i, j] * (slope[i, j] - mean[i])``, where ``mean`` is the
weighted mean of the slopes. So three numbers for each query are all that must be kept.
"""

import math
from collections.abc import Iterator

import numpy as np

from shadowref.core import DType, Exp, Index, Scalar, Shape
from shadowref.core.dtypes import accumulator
from shadowref.core.indices import indices_in
from shadowref.core.reducers import exact_sum
from shadowref.expr.attention.reference import AttentionExp, Scored


class Backward(Scored):
    """What both steps share: the operands of ``forward``, and the gradient at it."""

    _parameter_names = ("wrt", "diagonal", "scale")
    #: The operand whose gradient this is, or "statistics".
    wrt: str

    def __init__(
        self, forward: AttentionExp, grad: Exp, shape: Shape, dtype: DType
    ) -> None:
        self.q, self.k, self.v, self.mask = (
            forward.q,
            forward.k,
            forward.v,
            forward.mask,
        )
        self.grad, self.diagonal, self.scale = grad, forward.diagonal, forward.scale
        super().__init__(shape, dtype)

    def _slope(self, query: Index, j: int) -> float:
        head = self._key_head(query[:-1])
        return exact_sum(
            float(self.grad.at(*query, e)) * float(self.v.at(*head, j, e))
            for e in range(self.v.shape[-1])
        )

    def _cost(self) -> float:
        pairs = math.prod(self.q.shape[:-1]) * self.k.shape[-2]
        return pairs * (self.q.shape[-1] + self.v.shape[-1]) / max(self.size, 1)

    def _fan_in(self) -> list[float]:
        return [self._cost()] * len(self._operands)


class AttentionStatisticsExp(Backward):
    """For each query: its highest score, the sum of its exps, and its mean slope."""

    _function = "attention_statistics"
    _operand_names = ("q", "k", "v", "mask", "grad")

    def __init__(self, forward: AttentionExp, grad: Exp) -> None:
        self.wrt = "statistics"
        shape = (*forward.shape[:-1], 3)
        super().__init__(forward, grad, shape, accumulator(forward.dtype))

    def _at(self, index: Index) -> Scalar:
        query, weights = index[:-1], self._weights(*index[:-1])
        if index[-1] == 2:
            return exact_sum(p * self._slope(query, j) for j, p in weights.items())
        scores = [self._score(query, j) for j in weights]
        highest = np.max(scores, initial=-np.inf)
        return exact_sum(np.exp(scores - highest)) if index[-1] else highest


class AttentionGradExp(Backward):
    """The gradient at ``q``, ``k`` or ``v``, whichever ``wrt`` names."""

    _function = "attention_grad"
    _operand_names = ("q", "k", "v", "mask", "grad", "statistics")

    def __init__(
        self, forward: AttentionExp, statistics: AttentionStatisticsExp, wrt: str
    ) -> None:
        self.statistics, self.wrt = statistics, wrt
        shape = getattr(forward, wrt).shape
        super().__init__(forward, statistics.grad, shape, forward.dtype)

    def _at(self, index: Index) -> Scalar:
        *head, token, column = index
        if self.wrt == "q":
            query, key_head = index[:-1], self._key_head(index[:-2])
            return self.scale * exact_sum(
                self._at_score(query, j) * float(self.k.at(*key_head, j, column))
                for j in self._weights(*query)
            )
        readers = [i for i in self._queries_of(*head) if token in self._weights(*i)]
        if self.wrt == "k":
            return self.scale * exact_sum(
                self._at_score(i, token) * float(self.q.at(*i, column)) for i in readers
            )
        return exact_sum(
            self._weights(*i)[token] * float(self.grad.at(*i, column)) for i in readers
        )

    def _at_score(self, query: Index, j: int) -> np.float64:
        mean = float(self.statistics.at(*query, 2))
        return self._weights(*query)[j] * (self._slope(query, j) - mean)

    def _queries_of(self, *key_head: int) -> Iterator[Index]:
        """Yield the queries of every head that shares one head of keys."""
        box = [range(i, i + 1) for i in key_head]
        if box:
            count = self._heads_per_key()
            box[-1] = range(key_head[-1] * count, (key_head[-1] + 1) * count)
        return indices_in([*box, range(self.q.shape[-2])])
