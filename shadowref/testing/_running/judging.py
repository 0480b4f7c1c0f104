"""Deciding whether an implementation got a case right."""

import copy
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.drawing.options import is_number, one_of
from shadowref.casekit.specs import Arguments, Case, no_formula, results_of
from shadowref.core import Exp
from shadowref.core.dtypes import is_float
from shadowref.testing._outcomes import Unsupported
from shadowref.testing._running.buffers import OUT_LAYOUTS, still_poisoned
from shadowref.testing._running.calling import Caller, Mistake, Outcome, Request
from shadowref.testing._running.executable import Executable
from shadowref.testing._running.isolation import DEFAULT_SECONDS, Isolation
from shadowref.testing._running.signature import name_of
from shadowref.testing._running.standard import (
    Answer,
    Failure,
    Standard,
    bounds_in,
    placed,
)

#: The options of ``check`` that bear on calling and judging, and not on drawing.
JUDGING_OPTIONS = (
    *("convert", "inplace", "out_layout", "isolate"),
    *("atol", "accumulate", "ties", "precision", "intermediates"),
)
NOT_IN_PLACE = (
    "the operand that inplace names has not the shape and dtype of the result"
)


class Judge:
    """Runs one implementation on cases."""

    def __init__(
        self, impl: Callable[..., Any], names: Collection[str], **options: Any
    ) -> None:
        if unknown := options.keys() - set(JUDGING_OPTIONS):
            raise TypeError(
                f"{min(unknown)} is none of the options {', '.join(JUDGING_OPTIONS)}"
            )
        #: As they were given, for the script that reproduces a failure.
        self.options = dict(options)
        #: The implementation and the spec that the user gave, if an option wraps them.
        self.unwrapped: tuple[Any, Any] | None = None
        convert, inplace = options.pop("convert", None), options.pop("inplace", None)
        self.caller = Caller(impl, names, convert, inplace)
        self.out_layouts = self._out_layouts(options.pop("out_layout", "contiguous"))
        self._isolation = _isolation(options.pop("isolate", False))
        if isinstance(impl, Executable):  # which is a process of its own already
            self._isolation = None
        self.standard = Standard(**options)

    def with_options(self, options: Arguments) -> "Judge":
        """Return a judge of the same kernel, by another standard."""
        other = copy.copy(self)
        other.standard = self.standard.with_options(options)
        return other

    def _out_layouts(self, option: Any) -> Sequence[str]:
        one_of("out_layout", option, "any", *OUT_LAYOUTS)
        if option != "contiguous" and not self.caller.has_out:
            raise TypeError(
                f"out_layout={option!r}, but {name_of(self.caller.impl)} takes no out"
            )
        return OUT_LAYOUTS if option == "any" else [option]

    def fits_in_place(self, case: Case, answer: Sequence[Any] | None = None) -> bool:
        """Tell whether the operands that ``inplace`` names can hold the results."""
        results = results_of(case) if answer is None else answer
        homes = [case.arguments.get(name) for name in self.caller.inplace]
        return not homes or [(x.shape, x.dtype) for x in results] == [
            (x.shape, x.dtype.newbyteorder("="))
            for x in homes
            if isinstance(x, np.ndarray)
        ]

    def failure(
        self, case: Case, out_layout: str = "contiguous", answer: Answer | None = None
    ) -> Failure | None:
        """Return what is wrong with one call, or raise ``Unsupported``."""
        answer = self.standard.answer(case.expression) if answer is None else answer
        return self.failures([case], [answer], out_layout)[0]

    def failures(
        self, cases: Sequence[Case], answers: Sequence[Answer], out_layout: str
    ) -> list[Failure | None]:
        """Judge calls on the same buffers, until one is declined or breaks."""
        requests = [
            Request(
                case.arguments, [b.value for b in bounds_in(a)], isinstance(a, tuple)
            )
            for case, a in zip(cases, answers, strict=True)
        ]
        found: list[Failure | None] = []
        outcomes = self._outcomes(requests, out_layout)
        for case, answer, outcome in zip(cases, answers, outcomes, strict=False):
            if outcome.mistake is not None:
                raise Mistake(outcome.mistake)
            if outcome.declined is not None:
                if found:
                    break
                raise Unsupported(outcome.declined)
            failure = self._judged(case, answer, outcome)
            found.append(failure and replace(failure, out_layout=out_layout))
        return found

    def be_impatient(self) -> None:
        """Wait less for a result from now on, since shrinking may hang many times."""
        if self._isolation:
            self._isolation.be_impatient()

    def _outcomes(self, requests: list[Request], out_layout: str) -> list[Outcome]:
        calls: Callable[[], Iterator[Outcome]] = partial(
            self.caller, requests, out_layout
        )
        return self._isolation.run(calls) if self._isolation else list(calls())

    def _judged(self, case: Case, answer: Answer, outcome: Outcome) -> Failure | None:
        bounds = bounds_in(answer)
        if outcome.results is None:
            failure = Failure(
                str(outcome.problem), bounds[0], timed_out=outcome.timed_out
            )
            return replace(failure, is_out_of_memory=outcome.is_out_of_memory)
        # A file has no expressions for a custom spec.
        roots = () if case.spec.function is no_formula else results_of(case)
        if roots:
            bounds = tuple(self.standard.given_choices(roots, bounds, outcome.results))
        found = None
        for place, (actual, bound) in enumerate(
            zip(outcome.results, bounds, strict=True)
        ):
            expression = roots[place] if roots else None
            if found := self._compared(actual, bound, expression):
                found = placed(found, place, answer)
                break
        if outcome.problem:
            found = found or Failure("", bounds[0], outcome.results[0])
            return replace(found, problem=outcome.problem)
        return found

    def _compared(
        self, actual: Array, bound: Bounded, expression: Exp | None
    ) -> Failure | None:
        found = self.standard.compare(actual, bound, expression)
        if not self.caller.has_out:
            return found
        missed = still_poisoned(actual, bound.value)
        if not is_float(bound.dtype):  # where anything passes, so does the poison
            missed &= ~bound.unspecified
        if not missed.any():
            return found
        found = found or Failure("it left out unfinished", bound, actual, missed)
        return replace(found, unwritten=missed)


def _isolation(option: Any) -> Isolation | None:
    if option is not None and not (is_number(option) and 0 <= option < math.inf):
        raise TypeError(
            f"isolate={option!r} must be True, False or the seconds to wait"
        )
    return (
        Isolation(DEFAULT_SECONDS if option is True else float(option))
        if option
        else None
    )
