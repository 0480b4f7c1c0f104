"""Naming a failure's cause. One is named only if it reproduces the wrong result."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shadowref.casekit.bounds.evaluate import has_vast_empty_node
from shadowref.core import ShadowrefError
from shadowref.testing._outcomes import Unsupported
from shadowref.testing._reports import (
    causes_arithmetic,
    causes_calling,
    causes_patterns,
)
from shadowref.testing._reports.suspect import Guess, Suspect

#: Under another convention the arguments may make no expression that can be evaluated.
_NOT_APPLICABLE = ShadowrefError, ValueError, IndexError, OverflowError, Unsupported
#: The share of the other failures that a cause must explain.
_SUPPORT = 2 / 3
#: A cause whose numbers are fitted to the result needs this many wrong elements in all.
_EVIDENCE = 3


def likely_cause(suspects: Sequence[Suspect]) -> str | None:
    """Explain the first of ``suspects``.

    On a tiny case several conventions agree by chance, so a cause must explain most of
    the other failures too. One that gives the whole result wins over one that only says
    where it is wrong.
    """
    first, *others = suspects
    others = [s for s in others if s.failure.symptom == first.failure.symptom]
    wrong = [s.failure.wrong for s in (first, *others) if s.failure.wrong is not None]
    may_fit = sum(map(np.count_nonzero, wrong)) >= _EVIDENCE
    with np.errstate(all="ignore"):
        factor = causes_arithmetic.common_factor([first, *others]) if may_fit else None
        for guesses in (
            lambda suspect: _reproducing(suspect, factor, may_fit),
            causes_patterns.guesses,
        ):
            found = _holding(guesses(first))
            theirs = [_holding(guesses(suspect), found) for suspect in others]
            support = {kind: sum(kind in one for one in theirs) for kind in found}
            best = max(support, key=support.__getitem__, default=None)
            if best is not None and support[best] >= _SUPPORT * len(others):
                return found[best]
    return None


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


def _holding(
    guesses: Iterable[Guess], among: dict[str, str] | None = None
) -> dict[str, str]:
    """Try the guesses, and return the text of each kind that holds."""
    found: dict[str, str] = {}
    with contextlib.suppress(*_NOT_APPLICABLE):
        for kind, test in guesses if among != {} else ():
            if kind not in found and (among is None or kind in among):
                with contextlib.suppress(*_NOT_APPLICABLE):
                    if result := test():
                        found[kind] = result if isinstance(result, str) else kind
    return found
