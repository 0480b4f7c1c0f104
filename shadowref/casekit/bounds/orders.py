"""Sorted rows. Rounding may decide their order, so a choice is judged by its validity.

An order is *valid* if the elements could have values, each within its own bound, that a
sort would put in that order.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded, spanning
from shadowref.casekit.bounds.choices import MOST_RIVALS
from shadowref.core.dtypes import is_float


def _comparable(array: Array) -> Array:
    return array.astype(np.float64) if is_float(array.dtype) else array


def _order(array: Array, descending: bool) -> Array:
    """Sort stably. To descend, sort the mirror image, and mirror the result."""
    if not descending:
        return np.argsort(_comparable(array), kind="stable")
    mirrored: Array = array.shape[-1] - 1 - _order(array[..., ::-1], False)
    return mirrored[..., ::-1]


def sorted_values(src: Bounded, k: int, *, descending: bool) -> Bounded:
    """The n-th element lies between the n-th lower end and the n-th upper one."""

    def first(array: Array) -> Array:
        return np.take_along_axis(array, _order(array, descending)[..., :k], -1)

    value, zeros = first(src.value), src.value == 0
    signs = [
        (zeros & (np.signbit(src.value) == sign)).any(-1, keepdims=True)
        for sign in (0, 1)
    ]
    either_zero = signs[0] & signs[1] | src.varies.any(-1, keepdims=True)
    if src.is_exact:
        return bounded(value, 0.0, either_zero)
    error = spanning(value, first(src.low), first(src.high))
    found = bounded(value, error, either_zero)
    return found.unspecified_where(src.unspecified.any(-1, keepdims=True))


def _ranks(src: Bounded, descending: bool, open_ties: bool) -> tuple[Array, Array]:
    """Give each element the earliest and the latest that it can be, as integers."""
    length, ends = (
        src.value.shape[-1],
        np.stack([_comparable(src.low), _comparable(src.high)]),
    )
    ranks = np.unique(ends, return_inverse=True)[1].reshape(ends.shape)
    ranks = np.where(
        src.unspecified, np.reshape([-1, ranks.size], (2, *[1] * src.value.ndim)), ranks
    )
    early, late = (-ranks[::-1] if descending else ranks) * length
    is_free, places = (src.error > 0) | open_ties, np.arange(length)
    return early + np.where(is_free, 0, places), late + np.where(
        is_free, length - 1, places
    )


def _invalid(early: Array, late: Array, chosen: Array) -> Array:
    """Mark the choices that repeat, or that some other element must come before."""
    is_inside = (chosen >= 0) & (chosen < early.shape[-1])
    places = np.where(is_inside, chosen, 0).astype(np.int64)
    earliest, latest = (np.take_along_axis(end, places, -1) for end in (early, late))
    others = late.copy()
    np.put_along_axis(others, places, np.iinfo(np.int64).max, -1)
    after = np.minimum.accumulate(latest[..., ::-1], -1)[..., ::-1]
    order = np.argsort(places, kind="stable")
    repeats = np.zeros(places.shape, bool)
    in_order = np.take_along_axis(places, order, -1)
    np.put_along_axis(repeats, order[..., 1:], np.diff(in_order) == 0, -1)
    limit = np.minimum(after, others.min(-1, keepdims=True))
    return np.asarray(~is_inside | repeats | (earliest > limit))


def _clusters(early: Array, late: Array) -> tuple[Array, Array]:
    """For each element of a sorted row, find those that it may change places with."""
    length = early.shape[-1]
    ahead = np.maximum.accumulate(late, -1)[..., :-1]
    behind = np.minimum.accumulate(early[..., ::-1], -1)[..., ::-1][..., 1:]
    is_cut, edge = ahead < behind, np.ones((*early.shape[:-1], 1), bool)
    places = np.arange(length)
    firsts = np.where(np.concatenate([edge, is_cut], -1), places, 0)
    lasts = np.where(np.concatenate([is_cut, edge], -1), places, length)
    return np.maximum.accumulate(firsts, -1), np.minimum.accumulate(
        lasts[..., ::-1], -1
    )[..., ::-1]


def sorted_places(
    src: Bounded, k: int, *, descending: bool, open_ties: bool
) -> Bounded:
    """Bound the first ``k`` positions. With ``open_ties``, equals go in any order."""
    order = _order(src.value, descending).astype(np.int64)
    result = bounded(order[..., :k])
    if (src.is_exact and not open_ties) or not result.value.size:
        return result
    early, late = _ranks(src, descending, open_ties)
    in_order = (np.take_along_axis(end, order, -1) for end in (early, late))
    first, last = (end[..., :k] for end in _clusters(*in_order))
    if (most := int((last - first).max()) + 1) == 1:
        return result
    choices = (
        np.take_along_axis(order, np.minimum(first + n, last), -1)
        for n in range(most if most <= MOST_RIVALS else 0)
    )
    return replace(
        result.unspecified_where(last > first),
        choices=tuple(choices),
        invalid=partial(_invalid, early, late),
    )
