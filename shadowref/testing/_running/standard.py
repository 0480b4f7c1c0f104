"""What counts as right, and how a result falls short of it."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.bounds.rules import LENIENT, PRECISIONS
from shadowref.casekit.bounds.ties import tied_windows
from shadowref.casekit.drawing.options import is_number, one_of
from shadowref.casekit.specs import Case
from shadowref.core import Exp
from shadowref.core.dtypes import any_dtype, is_float

#: The right answer to a case: a tuple, if the spec returns one.
Answer: TypeAlias = Bounded | tuple[Bounded, ...]


def bounds_in(answer: Answer) -> tuple[Bounded, ...]:
    """Return an answer as a tuple, even if it is one array."""
    return answer if isinstance(answer, tuple) else (answer,)


@dataclass(frozen=True)
class Failure:
    """A wrong answer, or no answer."""

    problem: str
    bound: Bounded
    actual: Array | None = None
    #: The wrong elements, if the shape and dtype are right.
    wrong: Array | None = None
    #: The elements of ``out`` that were never written.
    unwritten: Array | None = None
    #: Which of a tuple of results this is.
    place: int = 0
    #: The call that came just before on the same buffers, if that bears on it.
    before: Case | None = None
    out_layout: str = "contiguous"
    timed_out: bool = False

    @property
    def symptom(self) -> tuple[bool, bool]:
        """No result, one of the wrong shape and wrong values have different causes."""
        return self.actual is None, self.wrong is None


class Standard:
    """Compares results with their bounds."""

    def __init__(
        self,
        atol: float = 0,
        accumulate: Any = None,
        ties: str | None = None,
        precision: str | None = None,
        bound: str = "rigorous",
    ) -> None:
        if not is_number(atol) or not 0 <= atol < math.inf:
            raise ValueError(f"atol={atol!r} must be finite and at least 0")
        one_of("ties", ties, None, "exact", "any")
        one_of("precision", precision, None, *PRECISIONS)
        one_of("bound", bound, "rigorous", "statistical")
        if accumulate is not None:
            accumulate = any_dtype(accumulate, "accumulate")
            if not is_float(accumulate):
                raise ValueError(f"accumulate={accumulate} is not a float dtype")
        self.atol, self.any_ties = atol, ties == "any"
        self.rules = replace(
            LENIENT,
            accumulate=accumulate,
            precision=precision,
            statistical=bound == "statistical",
        )

    def answer(self, expression: Exp | tuple[Exp, ...]) -> Answer:
        if isinstance(expression, tuple):
            return tuple(map(self._bound, expression))
        return self._bound(expression)

    def _bound(self, expression: Exp) -> Bounded:
        # Ties in the last step are judged by `compare`, which loses no gradient.
        is_open = self.any_ties and not tied_windows(expression, self.rules)
        return expected(expression, replace(self.rules, open_ties=is_open))

    def explains(self, other: Bounded, actual: Array, wrong: Array | None) -> bool:
        """Tell whether ``actual`` is ``other``, and not just since anything passes."""
        is_telling = wrong is None or (wrong & ~other.unspecified).any()
        return bool(is_telling) and not self.wrong(actual, other).any()

    def wrong(self, actual: Array, bound: Bounded) -> Array:
        """Mark the elements that are outside their bound, and ``atol`` beyond it."""
        if not self.atol:
            return bound.wrong(actual)
        if is_float(bound.dtype):
            wider = bounded(bound.value, bound.error + self.atol)
            if bound.interval is not None:
                low, high = bound.interval
                wider = wider.within(low - self.atol, high + self.atol)
            return wider.wrong(actual)
        lower = np.minimum(actual, bound.value).astype(object)
        gap = np.maximum(actual, bound.value) - lower
        return np.asarray(bound.wrong(actual) & (gap > self.atol), bool)

    def compare(
        self, actual: Array, bound: Bounded, expression: Exp | None
    ) -> Failure | None:
        """Check the shape, the dtype and then the values."""
        if actual.shape != bound.value.shape:
            problem = f"its result has shape {actual.shape}, not {bound.value.shape}"
            return Failure(problem, bound, actual)
        if actual.dtype.newbyteorder("=") != bound.dtype:
            problem = f"its result has dtype {actual.dtype}, not {bound.dtype}"
            return Failure(problem, bound, actual)
        wrong = self.wrong(actual, bound)
        if not wrong.any():
            return None
        windows = tied_windows(expression, self.rules) if self.any_ties else None
        if windows and windows.allows(actual, wrong):
            return None
        count = np.count_nonzero(wrong)
        verb = "is" if count == 1 else "are"
        return Failure(
            f"{count} of {wrong.size} elements {verb} wrong", bound, actual, wrong
        )


def placed(failure: Failure, place: int, answer: Answer) -> Failure:
    """Say which result failed, if the answer is a tuple."""
    if not isinstance(answer, tuple):
        return failure
    return replace(
        failure, place=place, problem=f"in result {place}, {failure.problem}"
    )
