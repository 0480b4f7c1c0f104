"""Indices that rounding may decide, such as the ``argmax`` of nearly equal scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.steps import either_of

#: With more rivals than this for one place, any index passes.
MOST_RIVALS = 64


def among(index: Bounded, rivals: Array, axis: int) -> Bounded:
    """Let each element of ``index`` be any position along ``axis`` that is a rival."""
    counts = rivals.sum(axis, keepdims=True)
    shape, most = index.value.shape, int(counts.max(initial=0))
    result = index.unspecified_where(counts.reshape(shape) > 1)
    if not 1 < most <= MOST_RIVALS:
        return result
    in_order = np.argsort(~rivals, axis, kind="stable")
    choices = [
        np.take_along_axis(in_order, np.minimum(n, counts - 1), axis).reshape(shape)
        for n in range(most)
    ]
    return replace(result, choices=tuple(choices))


def for_any_choice(result: Callable[[Bounded], Bounded], index: Bounded) -> Bounded:
    """Bound what is looked up at ``index``. Each of its elements reads one index."""
    expected = result(bounded(index.value))
    if not index.choices:
        return expected.unspecified_where(True)
    others: Sequence[Bounded] = [result(bounded(choice)) for choice in index.choices]
    return either_of(expected, others)
