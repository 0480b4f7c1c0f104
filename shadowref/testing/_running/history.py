"""Telling whether a failure needs the call that came before it."""

import contextlib
from collections.abc import Iterator
from itertools import combinations

from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.specs import Case, results_of
from shadowref.core import ShadowrefError
from shadowref.testing._domain.recording import changed_operands
from shadowref.testing._outcomes import Unsupported
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.standard import Failure


def stale_operands(
    judge: Judge, before: Case, case: Case, failure: Failure
) -> Iterator[tuple[str, ...]]:
    """Yield each set of operands whose earlier contents give this wrong result."""
    actual, wrong, standard = failure.actual, failure.wrong, judge.standard
    if actual is None or wrong is None:
        return
    changed = changed_operands(case, before)
    for names in [*combinations(changed, 1), *combinations(changed, 2), tuple(changed)]:
        mixed = Case(
            case.spec, case.arguments | {k: before.arguments[k] for k in names}
        )
        with contextlib.suppress(ShadowrefError, IndexError):
            bound = expected(results_of(mixed)[failure.place], standard.rules)
            is_telling = (wrong & ~bound.unspecified).any()
            if is_telling and not standard.wrong(actual, bound).any():
                yield names


def depends_on_history(
    judge: Judge, before: Case, case: Case, failure: Failure
) -> bool:
    """Tell whether ``case`` failed because ``before``, which passed, came first."""
    with contextlib.suppress(Unsupported):
        return bool(
            any(stale_operands(judge, before, case, failure))
            or not judge.failure(case, failure.out_layout)
            or judge.failure(before, failure.out_layout)
        )
    return False
