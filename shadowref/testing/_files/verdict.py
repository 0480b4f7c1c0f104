"""Going through a file's cases, which ``replay`` and ``judge`` both do."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from shadowref.casekit.specs import Arguments, arrays_of
from shadowref.testing._files.reader import StoredCase, read_cases
from shadowref.testing._outcomes import NothingCompared, Report, Unsupported
from shadowref.testing._reports.mismatch import mismatch
from shadowref.testing._reports.situations import situations
from shadowref.testing._running.calling import mistakes_as_they_are
from shadowref.testing._running.coverage import Coverage
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.search import WITNESSES
from shadowref.testing._running.standard import Failure, Standard

_ADVICE = "Export more cases, or operands of small integers, which add exactly."


def cases_to_judge(path: Path, options: Arguments) -> list[StoredCase]:
    """Read a file, and refuse the options that cannot apply to it."""
    stored = read_cases(path)
    if fixed := options.keys() & {"accumulate", "precision", "intermediates"}:
        raise TypeError(
            f"the file's bounds are fixed: pass {min(fixed)} to export instead"
        )
    if not stored:
        raise NothingCompared(f"{path} holds no case")
    if options.get("ties") == "any" and stored[0].case.spec.is_custom:
        raise ValueError(
            f"{path}, line {stored[0].line}: ties='any' needs the spec, and of a "
            "custom spec a file holds only the results"
        )
    return stored


def verdict(
    path: Path,
    stored: list[StoredCase],
    run: Callable[[StoredCase], Failure | None],
    judge: Judge | Standard,
    progress: Callable[[Report], Any] | None = None,
) -> Report:
    """Run every case, and then report on them or raise the smallest failure."""
    __tracebackhide__ = True
    report, failures = Report(stored[0].case.spec.name), []
    coverage = Coverage(report, judge.standard if isinstance(judge, Judge) else judge)
    for item in stored:
        try:
            with mistakes_as_they_are():
                failure = run(item)
            if failure:
                failures.append((item, failure))
        except Unsupported as error:
            coverage.decline(str(error))
            continue
        report.examples += 1
        report.counts.update(situations(item.case.arguments, item.results))
        coverage.add(item.answer, arrays_of(item.case).values())
        if progress:
            progress(report)
    if failures:
        failures.sort(key=lambda pair: pair[1].bound.value.size)
        tally = f"{len(failures)} of {report.examples} cases in {path} fail"
        note = f"{tally}. The smallest is on line {failures[0][0].line}."
        spread = failures[:: max(len(failures) // WITNESSES, 1)][: WITNESSES + 1]
        raise mismatch(judge, [(item.case, found) for item, found in spread], [note])
    if not report.examples:
        raise NothingCompared(
            f"no case in {path} was compared: {next(iter(report.reasons))}"
        )
    coverage.warn_if_inconclusive(_ADVICE, stacklevel=4)
    return report
