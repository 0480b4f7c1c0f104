"""Attention: each query takes a mean of values, weighted by their keys."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from shadowref.core import Call, Exp, Index, MakeTensorExp, Operand, Scalar
from shadowref.core.dtypes import accumulator, is_float
from shadowref.core.families import (
    IndexedExp,
    Indices,
    LayerExp,
    MultiOutputExp,
    NarrowableExp,
    Narrowing,
)
from shadowref.core.indices import as_index, broadcast_index
from shadowref.core.layers import remembered
from shadowref.core.reducers import exact_sum
from shadowref.core.selections import Selection, as_range, broadcast_from, filled, whole
from shadowref.expr.layers.attention import arguments

Causal: TypeAlias = bool | Literal["lower_right"]


class Scored(MakeTensorExp):
    """What attention and its gradients share: the scores, and their softmax.

    Attributes
    ----------
    q, k, v : Exp
        The queries, the keys and the values.
    mask : Exp or None
        Bools that are true where a query may attend to a key, or floats that are added
        to the scores.
    diagonal : int
        Query ``i`` attends to keys 0 to ``i + diagonal``. Without ``causal`` it is the
        number of keys, so that every query attends to all of them.
    scale : float
        What the scores are multiplied by.
    window : int or None
        Of those keys, a query sees only the last so many.
    softcap : float or None
        What no scaled score can exceed.
    lengths : Exp or None
        How many keys each entry of the batch has.
    """

    q: Exp
    k: Exp
    v: Exp
    mask: Exp | None
    diagonal: int
    scale: float
    window: int | None = None
    softcap: float | None = None
    lengths: Exp | None = None
    #: Whether the diagonal ends at an entry's last key, and not at the last of ``k``.
    _follows_lengths = False

    def _take_from(self, other: Scored) -> None:
        """Have the scores and values of ``other``, which has none of those three."""
        self.lengths = None
        self.q, self.k, self.v, self.mask = other.q, other.k, other.v, other.mask
        self.diagonal, self.scale = other.diagonal, other.scale

    @remembered
    def _weights(self, *query: int) -> dict[int, np.float64]:
        """Return the softmax of one query's scores, for the keys that it sees."""
        scores = {j: self._score(query, j) for j in self._keys_seen(query)}
        scores = {j: score for j, score in scores.items() if score != -np.inf}
        highest = np.max(list(scores.values()), initial=-np.inf)
        powers = {j: np.exp(score - highest) for j, score in scores.items()}
        total = exact_sum(powers.values())
        return {j: power / total for j, power in powers.items()}

    def _keys_seen(self, query: Index) -> range:
        length = capacity = self.k.shape[-2]
        if self.lengths is not None:
            found = self.lengths.at(*query[:-2])
            length = as_index(found, capacity + 1, self._label(), "lengths")
        own = query[-1] + self.diagonal - (capacity - length) * self._follows_lengths
        first = 0 if self.window is None else max(own + 1 - self.window, 0)
        return range(first, min(own + 1, length))

    def _score(self, query: Index, j: int) -> float:
        added = 0.0
        if self.mask is not None:
            found = self.mask.at(*broadcast_index((*query, j), self.mask.shape))
            if is_float(self.mask.dtype):
                added = float(found)
            elif not found:
                return -np.inf
        head = self._key_head(query[:-1])
        match = exact_sum(
            float(self.q.at(*query, d)) * float(self.k.at(*head, j, d))
            for d in range(self.q.shape[-1])
        )
        score = match * self.scale
        if self.softcap is not None:
            score = self.softcap * math.tanh(score / self.softcap)
        return score + added

    def _key_head(self, head: Index) -> Index:
        """Neighbouring heads of queries share one head of keys and values."""
        return head and (*head[:-1], head[-1] // self._heads_per_key())

    def _heads_per_key(self) -> int:
        return self.q.shape[-3] // max(self.k.shape[-3], 1) if self.q.ndim > 2 else 1


class AttentionExp(Scored, LayerExp, IndexedExp, MultiOutputExp, NarrowableExp):
    """The lazy result of :func:`attention`."""

    _function = "attention"
    _operand_names = ("q", "k", "v", "mask", "lengths")
    _shared_names = ("diagonal", "scale", "window", "softcap", "_follows_lengths")
    _parameter_names = _shared_names
    _output = "result"

    def __init__(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        mask: Operand | None = None,
        *,
        causal: Causal = False,
        scale: float | None = None,
        window: int | None = None,
        softcap: float | None = None,
        lengths: Operand | None = None,
    ) -> None:
        call = Call("attention")
        self.q, self.k, self.v = arguments.promoted_floats(call, q=q, k=k, v=v)
        arguments.check_shapes(call, self.q, self.k, self.v)
        (queries, depth), keys = self.q.shape[-2:], self.k.shape[-2]
        self.mask = (
            None if mask is None else arguments.checked_mask(call, mask, self.q, keys)
        )
        self.diagonal = arguments.diagonal_of(causal, queries, keys)
        self.window = arguments.checked_window(call, window, causal, max(queries, keys))
        self.softcap, self.lengths = (
            arguments.checked_softcap(call, softcap, self.q),
            None,
        )
        if lengths is not None:
            self.lengths = arguments.checked_lengths(call, lengths, self.q.shape[:-3])
            self._follows_lengths = causal == "lower_right"
        usual = 1 / math.sqrt(max(depth, 1))
        work = accumulator(self.q.dtype)
        self.scale = (
            usual if scale is None else float(call.number("scale", scale, work))
        )
        super().__init__((*self.q.shape[:-1], self.v.shape[-1]), self.q.dtype)

    def _at(self, index: Index) -> Scalar:
        *query, column = index
        head, weights = self._key_head(index[:-2]), self._weights(*query)
        return exact_sum(
            weight * float(self.v.at(*head, j, column)) for j, weight in weights.items()
        )

    def _cost(self) -> float:
        keys, depth = self.k.shape[-2:]
        return keys * (1 + depth / max(self.shape[-1], 1))

    def _fan_in(self) -> list[float]:
        keys, depth = self.k.shape[-2:]
        each = 1 / max(self.shape[-1], 1)  # a row of outputs shares its scores
        reads = {"q": depth * each, "k": keys * depth * each, "v": keys}
        if self.lengths is not None:  # so that keys past the lengths are never stored
            reads["k"], reads["v"] = (
                e.size / (self.size or 1) for e in (self.k, self.v)
            )
        return [reads.get(name, keys * each) for name in self._operand_names]

    def _indices(self) -> Indices | None:
        if self.lengths is None:
            return None
        return Indices("lengths", self.lengths, range(self.k.shape[-2] + 1))

    def _covering(self, part: Selection) -> Selection:
        *heads, queries, columns = part
        if self._heads_per_key() > 1:  # those that share keys stay together
            heads[-1] = filled(heads[-1], self._heads_per_key())
        if self.diagonal < self.k.shape[-2] or self._slides():  # each sees the next key
            queries = filled(queries)
        return (*heads, queries, columns)

    def _narrowed(self, part: Selection) -> Narrowing:
        *heads, queries, columns = part
        keys, depth = whole(self.k)[-2:]
        key_heads, shared = list(heads), self._heads_per_key()
        if shared > 1:
            last = as_range(heads[-1])
            key_heads[-1] = range(last.start // shared, last.stop // shared)
        needed = [(*heads, queries, depth), (*key_heads, keys, depth)]
        needed.append((*key_heads, keys, columns))
        if self.mask is not None:
            needed.append(broadcast_from((*heads, queries, keys), self.mask.shape))
        if self.lengths is not None:
            needed.append(tuple(heads[:-1]))
        diagonal = self.diagonal + as_range(queries).start
        diagonal = diagonal if self._slides() else min(diagonal, len(keys))
        return needed, self._resized(part, diagonal=diagonal)

    def _slides(self) -> bool:
        """Tell whether the diagonal matters even where it lies past the last key."""
        return self.window is not None or self._follows_lengths


class AttentionSavedExp(Scored, MultiOutputExp):
    """What the forward kernel keeps for the backward one.

    The ``"statistics"`` of a query are its highest score, and the sum of
    ``exp(score - highest)``. ``"unrounded"`` is a 16-bit result, in float32.
    """

    _function = "attention_saved"
    _operand_names = AttentionExp._operand_names
    _shared_names = AttentionExp._shared_names
    _parameter_names = (*_shared_names, "_output")

    def __init__(self, forward: Scored, output: str) -> None:
        self._take_from(forward)
        self._output = output
        columns = 2 if output == "statistics" else self.v.shape[-1]
        super().__init__((*self.q.shape[:-1], columns), accumulator(self.q.dtype))

    def _at(self, index: Index) -> Scalar:
        if self._output == "unrounded":
            return AttentionExp._at(self, index)  # type: ignore[arg-type]
        scores = [self._score(index[:-1], j) for j in self._weights(*index[:-1])]
        highest = np.max(scores, initial=-np.inf)
        return exact_sum(np.exp(scores - highest)) if index[-1] else highest

    def _fan_in(self) -> list[float]:
        return [0] * len(self._operands)  # it shares the reads of the result


def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None = None,
    *,
    causal: Causal = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    lengths: Operand | None = None,
) -> AttentionExp:
    r"""Compute scaled dot-product attention: a weighted mean of values for each query.

    .. math:: out = \operatorname{softmax}(scale \cdot q \, k^\top + mask) \; v

    The argument of the softmax is the ``T`` by ``S`` matrix of *scores*, one for each
    query and key. It is never stored whole. A query whose keys are all masked, or whose
    scores are all ``-inf``, gives 0.

    Parameters
    ----------
    q : Exp or array_like of floats, shape (B, H, T, D)
        ``T`` queries for each of ``H`` heads. The leading axes are optional.
    k : Exp or array_like of floats, shape (B, G, S, D)
        ``S`` keys for each of ``G`` heads. ``G`` must divide ``H``: each run of
        ``H / G`` consecutive query heads shares one head of keys and values
        (grouped-query attention).
    v : Exp or array_like of floats, shape (B, G, S, E)
    mask : Exp or array_like, optional
        It broadcasts to ``(B, H, T, S)``. With bools, a query attends to a key only
        where the mask is true. Floats are added to the scores.
    causal : bool or "lower_right"
        With ``True``, query ``i`` attends only to keys 0 to ``i``. With
        ``"lower_right"`` it attends to keys 0 to ``i + S - T``, which is right when the
        queries are the last ``T`` tokens and the keys include a cache of earlier ones.
        A key that ``causal`` or a bool mask excludes has no effect, even if the key or
        its value is NaN.
    scale : float, optional
        By default ``1 / sqrt(D)``.
    window : int, optional
        A causal query sees only the last so many keys, its own included.
    softcap : float, optional
        A scaled score ``s`` becomes ``softcap * tanh(s / softcap)``, before the mask.
    lengths : Exp or array_like of integers, shape (B,), optional
        How many of its keys each entry of the batch has, from 0 to ``S``. The later
        ones are not read, and cost nothing. ``"lower_right"`` takes this for ``S``.

    Returns
    -------
    AttentionExp
        Lazy, of shape ``(B, H, T, E)``, in the promoted dtype of ``q``, ``k`` and
        ``v``.

    Examples
    --------
    >>> same = np.zeros((3, 1))
    >>> sr.attention(same, same, [[3.0], [5.0], [10.0]], causal=True).numpy().round(9)
    array([[3.],
           [4.],
           [6.]])
    """
    options: dict[str, Any] = {"window": window, "softcap": softcap, "lengths": lengths}
    return AttentionExp(q, k, v, mask, causal=causal, scale=scale, **options)
