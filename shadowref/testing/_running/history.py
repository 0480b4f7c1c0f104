"""Telling whether a failure needs the call that came before it."""

import contextlib
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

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
            if standard.explains(bound, actual, wrong):
                yield names


def depends_on_history(
    judge: Judge, before: Case, case: Case, failure: Failure
) -> bool | None:
    """Tell whether ``case`` failed because ``before``, which passed, came first.

    Return ``None`` if these two calls cannot tell: a kernel that keeps an earlier
    weight of 1 does just what one does that forgets its weight.
    """
    stale = list(stale_operands(judge, before, case, failure))
    if any(
        _is_telling(before.arguments[name]) for names in stale[:1] for name in names
    ):
        return True
    with contextlib.suppress(Unsupported):
        layout = failure.out_layout
        if not judge.failure(case, layout) or judge.failure(before, layout):
            return True
    return None if stale else False


def _is_telling(operand: Any) -> bool:
    """Tell whether using it differs from leaving it out, as with 0 and 1 it may not."""
    return bool((np.isfinite(operand) & (operand != 0) & (operand != 1)).any())
