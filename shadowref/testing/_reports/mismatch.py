"""Putting a failure, its cause and its script together."""

import time
from collections.abc import Sequence

from shadowref.casekit.bounds.measured import MeasuredBound
from shadowref.casekit.specs import Case, arrays_of, no_formula, results_of
from shadowref.testing._outcomes import MEASURED, Mismatch
from shadowref.testing._reports import text
from shadowref.testing._reports.advice import Counterexample
from shadowref.testing._reports.diagnosis import DIAGNOSIS_SECONDS, diagnosis
from shadowref.testing._reports.script import script
from shadowref.testing._reports.suspect import Suspect
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.search import Found
from shadowref.testing._running.signature import name_of
from shadowref.testing._running.standard import Failure, Standard

#: A longer script is left out of the message.
_MAX_SCRIPT = 1200


def mismatch(
    judge: Judge | Standard,
    failures: Sequence[Found],
    notes: Sequence[str] = (),
    seconds: float = DIAGNOSIS_SECONDS,
    search: Counterexample | None = None,
) -> Mismatch:
    """Describe the first of ``failures``. The others help to find its cause.

    Results that were computed elsewhere have a standard, and no judge. The search for
    a cause may take so many ``seconds``.
    """
    (case, failure), caller = failures[0], judge if isinstance(judge, Judge) else None
    standard = judge.standard if isinstance(judge, Judge) else judge
    cause = code = expression = None
    is_measured = isinstance(failure.bound, MeasuredBound)
    notes = [*notes, *[MEASURED] * is_measured, *_worst(failures)]
    if case.spec.function is not no_formula:
        limits = not is_measured, time.monotonic() + seconds
        suspects = [
            Suspect(standard, results_of(one)[found.place], found, one, caller, *limits)
            for one, found in failures
        ]
        cause, remarks = diagnosis(suspects, search) if seconds else (failure.cause, [])
        notes += [line for remark in remarks for line in text.wrapped(remark)]
        expression = None if is_measured else suspects[0].expression
        code = caller and script(caller, case, failure)
    name, spec = name_of(caller.caller.impl) if caller else "", case.spec.name
    subject = "The implementation" if name in ("", spec, "<lambda>") else name
    lines = [
        *text.wrapped(f"{subject} differs from {spec}: {failure.problem}."),
        *(text.wrapped(f"Likely cause: {cause}.") if cause else ()),
        *notes,
        "",
        *_inputs(case, failure),
        "",
        *text.describe_result(failure, expression, case.arguments),
    ]
    if code and len(code) <= _MAX_SCRIPT:
        lines += ["", "To reproduce:", code]
    elif code:
        lines += [
            "",
            "The script that reproduces it is long. It is this error's .script.",
        ]
    details = {"expected": failure.bound.value, "actual": failure.actual}
    return Mismatch("\n".join(lines), case=case, cause=cause, script=code, **details)


def _worst(failures: Sequence[Found]) -> list[str]:
    """The smallest failure may be slight where others are gross."""
    first, *others = (text.ulps_off(failure) for _, failure in failures)
    if not 0 < 2 * first < (worst := max(others, default=0)):
        return []
    return [f"Other failing cases are off by up to {worst:.3g} ulp."]


def _inputs(case: Case, failure: Failure) -> list[str]:
    layout = (
        {} if failure.out_layout == "contiguous" else {"out_layout": failure.out_layout}
    )
    lines = text.describe_inputs(case.arguments | layout)
    if failure.before is not None:
        lines.append("The call before it passed, with these in the same buffers:")
        lines += text.describe_inputs(arrays_of(failure.before))
    return lines
