"""Drawing cases until one fails, and letting Hypothesis make that one smaller."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, TypeAlias

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from shadowref.casekit.drawing.choice import Choice
from shadowref.casekit.specs import Arguments, Case, arrays_of, results_of
from shadowref.core import Shape
from shadowref.testing._domain.domain import Domain, Drawn
from shadowref.testing._outcomes import Report, Unsupported
from shadowref.testing._reports.situations import situations
from shadowref.testing._running.budget import Budget
from shadowref.testing._running.coverage import Coverage
from shadowref.testing._running.executable import Executable
from shadowref.testing._running.history import depends_on_history
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.memory import limited_memory
from shadowref.testing._running.provider import Stop, for_each
from shadowref.testing._running.standard import Answer, Failure

Found: TypeAlias = tuple[Case, Failure]

#: Shrinking stops after this many calls or seconds, whichever comes first.
_SHRINK_CALLS, _SHRINK_SECONDS = 800, 10
#: A cause must explain this many more failures too. Drawing them has these limits.
WITNESSES, _WITNESS_CASES, _WITNESS_SECONDS = 6, 60, 2
#: An option is advised only after a run with it, of up to so many seconds, has passed.
_ADVICE_SECONDS = 5


class _Failed(Exception):
    """Tells Hypothesis that a case failed. What failed is kept by the search."""


class Search:
    """One run of one implementation over one domain."""

    def __init__(
        self,
        domain: Domain,
        judge: Judge,
        count: int,
        seed: int,
        progress: Callable[[Report], Any] | None,
        budget: Budget,
    ) -> None:
        self.domain, self.judge, self.progress = domain, judge, progress
        self.count, self.seed, self.report = count, seed, Report(domain.spec.name, seed)
        self.coverage = Coverage(self.report, judge.standard, count)
        #: In the order found, so the largest come first.
        self.failures: list[Found] = []
        self.has_refilled = False
        self.budget = budget
        layouts = judge.out_layouts
        layout = Choice(len(layouts), 0, "out layout").map(layouts.__getitem__)
        self._strategy = st.tuples(domain.strategy(count), layout)
        self._calls_left, self._deadline = _SHRINK_CALLS, math.inf
        #: Whether the first failure needed the call before it.
        self._needs_history = False
        #: A failure of which that could not be told, and the shapes that it may have
        #: left stale state for. It is reported only if no clearer one follows.
        self._unclear: Found | None = None
        self._shapes_met: set[tuple[Shape, ...]] = set()

    def run(self, shrinks: bool) -> None:
        """Try ``count`` cases. After a failure, try smaller ones if it ``shrinks``."""
        self._calls_left *= shrinks
        try:
            for_each(
                self._strategy, self.count, self.seed, lambda pair: self._visit(*pair)
            )
        except (_Failed, Flaky):
            # A kernel that reads stray memory fails only sometimes, and is still wrong.
            # With no failure, some other error cut the run short, and must show.
            if not self.failures:
                raise
        if self._unclear and not self.failures:
            self.failures.append(self._unclear)

    def counterexample(self, options: Arguments) -> Failure | None:
        """Look for a case that fails even with some more options."""
        budget = Budget(min(_ADVICE_SECONDS, self.budget.left() / 2))
        judge = self.judge.with_options(options)
        other = Search(self.domain, judge, self.count, self.seed, None, budget)
        other.run(shrinks=False)
        return other.failures[0][1] if other.failures else None

    def witnesses_of(self, found: Found) -> list[Found]:
        """Do as :meth:`witnesses` does, for a failure of an earlier run."""
        self.failures, self._needs_history = [found], found[1].before is not None
        return self.witnesses()[1:]

    def witnesses(self) -> list[Found]:
        """Return other failures, as unlike each other as can be found quickly."""
        found, deadline = self.failures[:1], self.budget.deadline(_WITNESS_SECONDS)

        def visit(pair: tuple[Drawn, str]) -> None:
            if len(found) >= WITNESSES or time.monotonic() > deadline:
                raise Stop
            with contextlib.suppress(Unsupported):
                failed = self._trial(*pair, *self._calls(pair[0]))
                if failed and failed[1].actual is not None:
                    found.append(failed)

        if self.failures[-1][1].actual is not None:  # or there is little to explain
            for_each(self._strategy, _WITNESS_CASES, self.seed + 1, visit)
        step = max(len(self.failures) // WITNESSES, 1)
        return (found + self.failures[step::step])[: max(len(found), WITNESSES // 2)]

    def _calls(self, drawn: Drawn) -> tuple[list[Case], list[Answer]]:
        cases = [case for case in (drawn.case, drawn.refilled()) if case is not None]
        return cases, [self.judge.standard.answer(case.expression) for case in cases]

    def _visit(self, drawn: Drawn, out_layout: str) -> None:
        if self.failures:
            self._calls_left -= 1
            if self._calls_left < 0 or time.monotonic() > self._deadline:
                raise Stop
        elif self.report.examples and self.budget.is_spent():
            self.report.cut_short = True
            raise Stop
        cases, answers = self._calls(drawn)
        if not self.failures and self.coverage.passes_over(answers):
            reject()
        try:
            found = self._trial(drawn, out_layout, cases, answers)
        except Unsupported as error:
            self._decline(str(error))
        if found is not None:
            self._keep(found)
        if not self.failures:
            self._passed(cases, answers)

    def _trial(
        self, drawn: Drawn, out_layout: str, cases: list[Case], answers: list[Answer]
    ) -> Found | None:
        """Make the calls. Those that were not made are taken off both lists."""
        # A program would inherit the limit, and its sanitizer could not start.
        limit = drawn.beyond and not isinstance(self.judge.caller.impl, Executable)
        with limited_memory() if limit else contextlib.nullcontext():
            failures = self.judge.failures(cases, answers, out_layout)
        del cases[len(failures) :], answers[len(failures) :]
        shapes = tuple(x.shape for x in arrays_of(cases[0]).values())
        is_new = shapes not in self._shapes_met
        self._shapes_met.add(shapes)
        place = next((i for i, failure in enumerate(failures) if failure), None)
        if place is None or (failure := failures[place]) is None:
            return None
        if drawn.beyond and failure.is_out_of_memory:
            raise Unsupported("on a very long axis, it ran out of memory")
        if not self.failures and (place or self._unclear):
            self._decide_on_history(cases[: place + 1], failure, is_new)
        if not self._needs_history:
            return cases[place], failure
        # A first call that fails now is only the victim of some earlier case.
        return (cases[1], replace(failure, before=cases[0])) if place else None

    def _decide_on_history(
        self, calls: list[Case], failure: Failure, is_new: bool
    ) -> None:
        """Settle whether the last of ``calls`` failed through the one before it."""
        verdict: bool | None = False if is_new else None
        if len(calls) > 1:
            verdict = depends_on_history(self.judge, calls[0], calls[1], failure)
            if verdict is None and not self._unclear:
                self._unclear = calls[1], replace(failure, before=calls[0])
        if verdict is None:
            reject()
        self._needs_history = verdict

    def _decline(self, reason: str) -> NoReturn:
        if not self.failures:
            self.coverage.decline(reason)
        self.domain.obstacle = f"every case was Unsupported ({reason})"
        reject()

    def _keep(self, found: Found) -> NoReturn:
        if found[1].timed_out:
            self.judge.be_impatient()
        self._deadline = min(self._deadline, self.budget.deadline(_SHRINK_SECONDS))
        self.failures.append(found)
        raise _Failed

    def _passed(self, cases: list[Case], answers: list[Answer]) -> None:
        self.report.examples += 1
        self.report.counts.update(situations(cases[0].arguments, results_of(cases[0])))
        if len(cases) > 1:
            self.has_refilled = True
            self.coverage.add_pair(*answers)
        for case, answer in zip(cases, answers, strict=True):
            self.coverage.add(answer, arrays_of(case).values())
        if self.progress:
            self.progress(self.report)
