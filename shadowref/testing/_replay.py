"""``replay``: checking an implementation against a file of cases."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shadowref.testing import _report as report
from shadowref.testing._calling import name_of, named_arguments, takes_anything
from shadowref.testing._check import WITNESSES, mismatch
from shadowref.testing._domain import is_custom
from shadowref.testing._judging import Failure, Judge
from shadowref.testing._outcomes import Mismatch, NothingCompared, Report, Unsupported
from shadowref.testing._reader import StoredCase, read_cases
from shadowref.testing._situations import situations


def replay(
    path: str | os.PathLike[str], impl: Callable[..., Any], **options: Any
) -> Report:
    """Check an implementation against the values and bounds in an exported file.

    Parameters
    ----------
    path : path-like
    impl : callable
        As for :func:`check`. A case that gives an optional argument which ``impl``
        does not name another value than its default counts as unsupported.
    **options
        Any of ``convert``, ``atol``, ``ties``, ``isolate`` and ``progress``.

    Returns
    -------
    Report

    Raises
    ------
    Mismatch
        With the smallest failing case in the file.
    ValueError
        If the file is damaged or newer than this release, or nothing was compared.
    """
    __tracebackhide__ = True
    progress, stored = options.pop("progress", None), read_cases(Path(path))
    if "accumulate" in options:
        raise TypeError(
            "the file's bounds are fixed: pass accumulate to export instead"
        )
    if not stored:
        raise NothingCompared(f"{path} holds no case")
    spec = stored[0].case.spec
    if options.get("ties") == "any" and is_custom(spec):
        raise ValueError(
            f"{path}, line {stored[0].line}: ties='any' needs the spec, and of a "
            "custom spec a file holds only the results"
        )
    offered = list(
        dict.fromkeys(name for item in stored for name in item.case.arguments)
    )
    names = named_arguments(impl, offered, spec.name) + offered * takes_anything(impl)
    judge, summary = Judge(impl, names, **options), Report(spec.name)
    failures = []
    for item in sorted(stored, key=lambda item: item.bound.value.size):
        try:
            if missing := set(item.not_default) - set(names):
                raise Unsupported(f"{name_of(impl)} does not take {min(missing)}")
            if failure := judge.failure(item.case, item.bound):
                failures.append((item, failure))
        except Unsupported as error:
            summary.unsupported, obstacle = summary.unsupported + 1, error
            continue
        summary.examples += 1
        expression = None if is_custom(spec) else item.case.expression
        summary.counts.update(situations(item.case.arguments, expression))
        if progress:
            progress(summary)
    if failures:
        raise _replay_mismatch(
            judge,
            failures,
            f"{len(failures)} of {summary.examples} cases in {path} fail",
        )
    if not summary.examples:
        raise NothingCompared(f"no case in {path} was compared: {obstacle}")
    return summary


def _replay_mismatch(
    judge: Judge, failures: list[tuple[StoredCase, Failure]], tally: str
) -> Mismatch:
    (item, failure), *others = failures
    note = f"{tally}. The smallest is on line {item.line}."
    if not is_custom(item.case.spec):
        witnesses = [(other.case, found) for other, found in others[:WITNESSES]]
        return mismatch(judge, item.case, failure, witnesses, [note])
    lines = [f"{name_of(judge.caller.impl)}: {failure.problem}.", note]
    lines += report.describe_inputs(item.case.arguments)
    lines += report.describe_result(failure, None, {})
    details = {"expected": failure.bound.value, "actual": failure.actual}
    return Mismatch("\n".join(lines), case=item.case, **details)
