"""Causes that do not give the wrong result, but say where or when it is wrong."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, distance
from shadowref.core.dtypes import is_float
from shadowref.testing._reports.suspect import Guess, Suspect

#: How often a call is made again, to see whether its result varies.
_REPEATS = 3
_VECTOR_WIDTHS = tuple(2**n for n in range(1, 11))


def guesses(suspect: Suspect) -> Iterator[Guess]:
    failure = suspect.failure
    if failure.unwritten is not None:
        for where in _tails(failure.unwritten):
            yield f"an unwritten tail: it never writes the end of {where}", lambda: True
        yield "it leaves some of out unwritten, or adds to what out held", lambda: True
        return
    if failure.before is not None:
        yield "stale state or a race: the result depends on earlier calls", lambda: True
    if failure.wrong is None:
        return
    actual, value = suspect.actual[failure.wrong], failure.bound.value[failure.wrong]
    if is_float(actual.dtype):
        yield (
            "it loses NaN: only elements that should be NaN are wrong",
            np.isnan(value).all,
        )
        yield "only the sign of a zero is wrong", (actual == value).all
    for where in _tails(failure.wrong):
        yield (
            f"an unwritten or mishandled tail: only the end of {where} is wrong",
            lambda: True,
        )
    cause = (
        "a race, stale state or uninitialised memory: one input gives several results"
    )
    yield cause, partial(varies, suspect)


def varies(suspect: Suspect) -> bool:
    """Tell whether the same call gives results that no rounding can account for."""
    judge, case, failure = suspect.judge, suspect.case, suspect.failure
    if judge is None or case is None or failure.before is not None:
        return False
    for _ in range(_REPEATS):
        again = judge.failure(case, failure.out_layout)
        if again is None:
            return True
        if again.wrong is None or again.actual is None or again.place != failure.place:
            continue
        if (distance(again.actual, suspect.actual) > 2 * failure.bound.error).any():
            return True
    return False


def _tails(marked: Array) -> Iterator[str]:
    """Name the axes along which only a remainder after whole vectors is marked."""
    axes = range(-1, -1 - marked.ndim, -1)
    views = {f"axis {a}": marked.any(tuple(b for b in axes if b != a)) for a in axes}
    for where, line in (views | {"the flattened result": marked.reshape(-1)}).items():
        extent, first = line.size, int(np.argmax(line))
        if any(0 < extent // n * n <= first and extent % n for n in _VECTOR_WIDTHS):
            yield where
