"""Naming a failure's cause. One is named only if it reproduces the wrong result."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from shadowref.casekit.bounds.evaluate import has_vast_empty_node
from shadowref.core import ShadowrefError
from shadowref.testing._outcomes import Unsupported
from shadowref.testing._reports import (
    causes_arithmetic,
    causes_calling,
    causes_patterns,
)
from shadowref.testing._reports.advice import Counterexample, with_advice
from shadowref.testing._reports.suspect import Guess, OutOfTime, Suspect

#: Under another convention the arguments may make no expression that can be evaluated.
_NOT_APPLICABLE = (
    *(ShadowrefError, Unsupported),
    *(ValueError, IndexError, OverflowError, MemoryError),
)
#: The share of the other failures that a cause must explain.
_SUPPORT = 2 / 3
#: A cause whose numbers are fitted to the result needs this many wrong elements in all.
_EVIDENCE = 3
DIAGNOSIS_SECONDS = 8


def diagnosis(
    suspects: Sequence[Suspect], search: Counterexample | None = None
) -> tuple[str | None, list[str]]:
    """Return the likely cause of the first of ``suspects``, and further remarks."""
    try:
        cause = _likely_cause(suspects, is_whole=True)
        cause, remarks = with_advice(cause, suspects, search)
        return cause or _likely_cause(suspects, is_whole=False), remarks
    except OutOfTime:
        return None, ["The search for a cause was cut short, as its time ran out."]


def _likely_cause(suspects: Sequence[Suspect], is_whole: bool) -> str | None:
    """Find a cause that gives the whole result, or one that says where it is wrong.

    On a tiny case several conventions agree by chance, so a cause must explain most of
    the other failures too.
    """
    first, *others = suspects
    if first.failure.cause:
        return first.failure.cause
    others = [s for s in others if s.failure.symptom == first.failure.symptom]
    wrong = [s.failure.wrong for s in (first, *others) if s.failure.wrong is not None]
    may_fit = sum(map(np.count_nonzero, wrong)) >= _EVIDENCE
    guesses: Callable[[Suspect], Iterable[Guess]] = causes_patterns.guesses
    with np.errstate(all="ignore"):
        if is_whole:
            factor = (
                causes_arithmetic.common_factor([first, *others]) if may_fit else None
            )
            guesses = partial(_reproducing, factor=factor, may_fit=may_fit)
        found = _holding(first, guesses(first))
        theirs = [_holding(suspect, guesses(suspect), found) for suspect in others]
    support = {kind: sum(kind in one for one in theirs) for kind in found}
    best = max(support, key=support.__getitem__, default=None)
    is_likely = best is not None and support[best] >= _SUPPORT * len(others)
    return str(found[best]) if best and is_likely else None


def _reproducing(
    suspect: Suspect, factor: float | None, may_fit: bool
) -> Iterator[Guess]:
    """Yield the guesses, the most telling first."""
    failure = suspect.failure
    yield from causes_calling.of_memory(suspect)
    if failure.actual is None or failure.actual.dtype != failure.bound.dtype:
        return
    if failure.unwritten is not None or has_vast_empty_node(suspect.expression):
        return
    if failure.wrong is not None or failure.actual.shape != failure.bound.value.shape:
        yield from causes_calling.of_arguments(suspect)
    if failure.wrong is not None:
        yield from causes_arithmetic.guesses(suspect, factor, may_fit)
    yield from causes_calling.of_state(suspect)  # which may outlast a fresh call too


def _holding(
    suspect: Suspect, guesses: Iterable[Guess], among: dict[str, str] | None = None
) -> dict[str, str]:
    """Try the guesses, and return the text of each kind that holds."""
    found: dict[str, str] = {}
    with contextlib.suppress(*_NOT_APPLICABLE):
        for kind, test in guesses if among != {} else ():
            if kind not in found and (among is None or kind in among):
                suspect.check_the_time()
                with contextlib.suppress(*_NOT_APPLICABLE):
                    if result := test():
                        found[kind] = result if isinstance(result, str) else kind
    return found
