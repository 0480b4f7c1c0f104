"""Putting a failure, its cause and its script together."""

from collections.abc import Sequence

from shadowref.casekit.specs import Case, arrays_of, no_formula, results_of
from shadowref.testing._outcomes import Mismatch
from shadowref.testing._reports import text
from shadowref.testing._reports.diagnosis import likely_cause
from shadowref.testing._reports.script import script
from shadowref.testing._reports.suspect import Suspect
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.search import Found
from shadowref.testing._running.signature import name_of
from shadowref.testing._running.standard import Failure, Standard

#: A longer script is left out of the message.
_MAX_SCRIPT = 1200


def mismatch(
    judge: Judge | Standard, failures: Sequence[Found], notes: Sequence[str] = ()
) -> Mismatch:
    """Describe the first of ``failures``. The others help to find its cause.

    Results that were computed elsewhere have a standard, and no judge.
    """
    (case, failure), caller = failures[0], judge if isinstance(judge, Judge) else None
    standard = judge.standard if isinstance(judge, Judge) else judge
    cause = code = expression = None
    if case.spec.function is not no_formula:
        suspects = [
            Suspect(standard, results_of(one)[found.place], found, one, caller)
            for one, found in failures
        ]
        cause, expression = likely_cause(suspects), suspects[0].expression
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


def _inputs(case: Case, failure: Failure) -> list[str]:
    layout = (
        {} if failure.out_layout == "contiguous" else {"out_layout": failure.out_layout}
    )
    lines = text.describe_inputs(case.arguments | layout)
    if failure.before is not None:
        lines.append("The call before it passed, with these in the same buffers:")
        lines += text.describe_inputs(arrays_of(failure.before))
    return lines
