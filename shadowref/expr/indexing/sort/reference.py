"""Sorting each row, or only its first few elements."""

import math
from typing import Any

import numpy as np

from shadowref.core import Call, Exp, Index, Operand, Scalar
from shadowref.core.families import BatchedExp, MultiOutputExp
from shadowref.core.layers import from_last, remembered, to_last

#: The kernels keep a position in 32 bits.
_LONGEST_ROW = 2**32


class SortExp(MultiOutputExp, BatchedExp):
    """The lazy result of :func:`sort`, :func:`argsort` or :func:`top_k`, along rows.

    It is the first ``k`` elements of each sorted row, or else their positions. If both
    are evaluated together, one pass gives them.

    Attributes
    ----------
    src : Exp
        The operand.
    k : int
        How many elements of each row are kept.
    descending : bool
        Whether the largest come first.
    indices : bool
        Whether it gives their positions.
    """

    _function = "sort"
    _operand_names = ("src",)
    _shared_names = ("k", "descending")
    _parameter_names = (*_shared_names, "_output")
    #: Whether the checker lets equal elements come in any order.
    _has_open_ties = False

    def __init__(
        self, src: Operand, k: int, *, descending: bool = False, indices: bool = False
    ) -> None:
        call = Call("sort")
        self.src = call.operand("src", src, "..., elements")
        *rows, length = self.src.shape
        self.k, self.descending = _checked_k(call, k, length), bool(descending)
        if length > _LONGEST_ROW:
            raise call.error(f"an axis of {length} is longer than 2**32")
        self.indices = bool(indices)
        self._output = "indices" if indices else "values"
        super().__init__((*rows, self.k), np.int64 if indices else self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        *row, rank = index
        position = self._order(*row)[rank]
        return position if self._output == "indices" else self.src.at(*row, position)

    @remembered
    def _order(self, *row: int) -> list[int]:
        def key(position: int) -> tuple[bool, Any]:
            value = self.src.at(*row, position).item()
            return (True, 0) if math.isnan(value) else (False, value)

        # Python's sort is stable in both directions: equals stay in their order.
        return sorted(range(self.src.shape[-1]), key=key, reverse=self.descending)

    def _places(self) -> "SortExp":
        """Return the node that gives the positions of the same elements."""
        places = SortExp(self.src, self.k, descending=self.descending, indices=True)
        places._set(_has_open_ties=self._has_open_ties)
        return places

    def _cost(self) -> float:
        return self._fan_in()[0] + self.k.bit_length()

    def _fan_in(self) -> list[float]:
        return [self.src.shape[-1] / (self.k or 1)]


def _checked_k(call: Call, k: Any, length: int) -> int:
    if (count := call.integer("k", k, least=0)) > length:
        raise call.error(f"k={k} is more than the {length} elements along the axis")
    return count


def _along(function: str, src: Operand, k: Any, axis: Any, **options: bool) -> Exp:
    call = Call(function)
    source = call.operand("src", src, "..., elements")
    place = call.axis("axis", axis, source.ndim)
    length = source.shape[place]
    count = _checked_k(call, k, length) if function == "top_k" else length
    return from_last(SortExp(to_last(source, place), count, **options), place)


def sort(src: Operand, axis: int = -1, *, descending: bool = False) -> Exp:
    r"""Put the elements along an axis in order. NaN counts as the largest.

    .. math:: out[\ldots, 0] \le out[\ldots, 1] \le \ldots

    It is *stable* in both directions: equal elements, such as 0.0 and -0.0, stay in the
    order in which they were.

    Parameters
    ----------
    src : Exp or array_like
    axis : int
    descending : bool

    Returns
    -------
    Exp
        Lazy, with the shape and dtype of ``src``. Unlike PyTorch's, it has no indices:
        see :func:`argsort`.

    Examples
    --------
    >>> sr.sort([3.0, np.nan, 1.0]).numpy()
    array([ 1.,  3., nan])
    """
    return _along("sort", src, None, axis, descending=descending)


def argsort(src: Operand, axis: int = -1, *, descending: bool = False) -> Exp:
    """Give the positions from which :func:`sort` takes its elements, as int64.

    Examples
    --------
    >>> sr.argsort([1, 3, 1], descending=True).numpy()
    array([1, 0, 2])
    """
    return _along("argsort", src, None, axis, descending=descending, indices=True)


def top_k(
    src: Operand, k: int, axis: int = -1, *, largest: bool = True
) -> tuple[Exp, Exp]:
    """Give the ``k`` largest elements along an axis, in order, and their positions.

    That is the start of a :func:`sort`, so among equals the lower position comes first,
    and NaN counts as the largest. The other elements are never sorted.

    Parameters
    ----------
    src : Exp or array_like
    k : int
        From 0 to the extent of the axis.
    axis : int
    largest : bool
        Otherwise it gives the smallest, from the least up.

    Returns
    -------
    values, indices : Exp
        Lazy. Pass both to :func:`evaluate`, and one pass gives them.

    Examples
    --------
    >>> values, indices = sr.top_k([2, 9, 4, 9], 3)
    >>> values.tolist(), indices.tolist()
    ([9, 9, 4], [1, 3, 2])
    """
    source = Call("top_k").operand("src", src)
    return (
        _along("top_k", source, k, axis, descending=largest),
        _along("top_k", source, k, axis, descending=largest, indices=True),
    )
