"""From a search to the ``Mismatch`` that ``check`` raises."""

import contextlib
import math
from dataclasses import replace
from typing import TypeAlias

from shadowref.casekit import records
from shadowref.casekit.specs import Case, arrays_of
from shadowref.testing._domain.domain import Domain
from shadowref.testing._outcomes import (
    Mismatch,
    Unsupported,
)
from shadowref.testing._reports import text
from shadowref.testing._reports.diagnosis import DIAGNOSIS_SECONDS
from shadowref.testing._reports.mismatch import mismatch
from shadowref.testing._running.database import Database
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.search import Found, Search
from shadowref.testing._running.shrinking import smallest
from shadowref.testing._running.signature import (
    own_parameters,
)
from shadowref.testing._running.standard import Answer, Failure

#: The failure to show, then others like it; and where the first came from.
Failures: TypeAlias = tuple[list[Found], str]


def first_mismatch(
    search: Search, database: Database, shrink: bool, notes: list[str]
) -> Mismatch | None:
    """Try the cases that failed in earlier runs, and then new ones."""
    domain, judge = search.domain, search.judge
    failures, origin = _kept(search, database, shrink) or _drawn(
        search, database, shrink
    )
    if not failures:
        return None
    notes = [
        origin,
        *notes,
        *_unheard(domain, judge),
        *_of_a_long_axis(domain, *failures[0]),
    ]
    seconds = min(DIAGNOSIS_SECONDS, search.budget.left()) if shrink else 0
    return mismatch(judge, failures, notes, seconds, search.counterexample)


def _kept(search: Search, database: Database, shrink: bool) -> Failures | None:
    judge = search.judge
    for path, cases, layout in database.kept():
        answers = [judge.standard.answer(case.expression) for case in cases]
        with contextlib.suppress(Unsupported):
            if layout in judge.out_layouts and (
                found := first_failure(judge, cases, answers, layout)
            ):
                origin = f"This case failed in an earlier run, and is kept in {path}."
                return [found, *(search.witnesses_of(found) if shrink else ())], origin
    return None


def _drawn(search: Search, database: Database, shrink: bool) -> Failures:
    search.run(shrink)
    failures, budget = search.failures[:1], search.budget
    origin = f"Example {search.report.examples + 1} of seed={search.seed} failed."
    if failures and shrink:
        found = smallest(search.domain, search.judge, search.failures, budget)
        failures = [found, *search.witnesses()]
        within = " within time_limit" if budget.seconds < math.inf else ""
        origin += f" This is the smallest failure found{within}."
    if failures:
        database.keep(*failures[0])
    return failures, origin


def first_failure(
    judge: Judge, cases: list[Case], answers: list[Answer], out_layout: str
) -> Found | None:
    """Make some calls on the same buffers, and return the first that fails."""
    for place, failure in enumerate(judge.failures(cases, answers, out_layout)):
        if failure:
            return cases[place], replace(failure, before=cases[0] if place else None)
    return None


def _of_a_long_axis(domain: Domain, case: Case, failure: Failure) -> list[str]:
    longest = max((n for x in arrays_of(case).values() for n in x.shape), default=0)
    if failure.actual is not None or longest <= domain.options.max_extent:
        return []
    return text.wrapped(
        f"It has an axis of {longest}. If the implementation has a limit, pass that as "
        "max_extent, or have it raise testing.Unsupported beyond it."
    )


def _unheard(domain: Domain, judge: Judge) -> list[str]:
    """Point out where the spec's arguments and the implementation's do not meet."""
    spec, names = domain.spec, judge.caller.names
    settled = {*names, *domain.pins, *spec.operands, *spec.defaults, *records.RECORDS}
    notes = [
        f"Note: {name} varies, but the implementation does not take it. Pin it."
        for name in sorted(spec.parameters.keys() - settled)
    ]
    if own := own_parameters(judge.caller.impl, names):
        notes.append(f"Note: {spec.name} has no {', '.join(own)}, so none was passed.")
    return notes
