"""The gradients of attention, which store no scores either.

With weights ``p[i, j]``, the gradient at a weight is ``grad[i] . v[j]``, its *slope*.
The gradient at a score is ``p[i, j] * (slope[i, j] - mean[i])``, where ``mean`` is the
weighted mean of the slopes. So three numbers for each query are all that must be kept:
that mean, and the two statistics which turn a score into its weight.
"""

import math
from collections.abc import Iterator

import numpy as np

from shadowref.core import Exp, Index, Scalar
from shadowref.core.dtypes import accumulator
from shadowref.core.families import CompositeExp, MultiOutputExp
from shadowref.core.indices import indices_in
from shadowref.core.reducers import exact_sum
from shadowref.expr.layers.attention.reference import AttentionExp, Scored


class Backward(Scored):
    """What both steps share: the operands of ``forward``, and the gradient at it."""

    grad: Exp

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


class AttentionMeanExp(Backward, CompositeExp):
    """Each query's weighted mean of its slopes."""

    _function = "attention_mean"
    _operand_names = ("q", "k", "v", "mask", "grad")
    _parameter_names = ("diagonal", "scale")

    def __init__(self, forward: AttentionExp, grad: Exp) -> None:
        self._take_from(forward)
        self.grad = grad
        super().__init__(forward.shape[:-1], accumulator(forward.dtype))

    def _at(self, index: Index) -> Scalar:
        weights = self._weights(*index).items()
        return exact_sum(p * self._slope(index, j) for j, p in weights)


class AttentionGradExp(Backward, MultiOutputExp):
    """The gradient at the operand that ``_output`` names: q, k or v."""

    _function = "attention_grad"
    _operand_names = ("q", "k", "v", "mask", "grad", "statistics", "slope_mean")
    _shared_names = ("diagonal", "scale")
    _parameter_names = (*_shared_names, "_output")

    def __init__(self, statistics: Exp, mean: AttentionMeanExp, output: str) -> None:
        self._take_from(mean)
        self.grad, self.statistics, self._output = mean.grad, statistics, output
        self.slope_mean = mean
        super().__init__(getattr(self, output).shape, self.q.dtype)

    def _at(self, index: Index) -> Scalar:
        *head, token, column = index
        if self._output == "q":
            query, key_head = index[:-1], self._key_head(index[:-2])
            return self.scale * exact_sum(
                self._at_score(query, j) * float(self.k.at(*key_head, j, column))
                for j in self._weights(*query)
            )
        readers = [i for i in self._queries_of(*head) if token in self._weights(*i)]
        if self._output == "k":
            return self.scale * exact_sum(
                self._at_score(i, token) * float(self.q.at(*i, column)) for i in readers
            )
        return exact_sum(
            self._weights(*i)[token] * float(self.grad.at(*i, column)) for i in readers
        )

    def _at_score(self, query: Index, j: int) -> np.float64:
        mean = float(self.slope_mean.at(*query))
        return self._weights(*query)[j] * (self._slope(query, j) - mean)

    def _queries_of(self, *key_head: int) -> Iterator[Index]:
        """Yield the queries of every head that shares one head of keys."""
        box = [range(i, i + 1) for i in key_head]
        if box:
            count = self._heads_per_key()
            box[-1] = range(key_head[-1] * count, (key_head[-1] + 1) * count)
        return indices_in([*box, range(self.q.shape[-2])])
