"""What counts as right, and how a result falls short of it."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, bounded
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.bounds.measured import Measured, MeasuredBound
from shadowref.casekit.bounds.rules import LENIENT, PRECISIONS
from shadowref.casekit.bounds.ties import TiedWindows, tied_windows
from shadowref.casekit.drawing.options import is_number, one_of
from shadowref.casekit.specs import Arguments, Case
from shadowref.core import DType, Exp
from shadowref.core.dtypes import any_dtype, is_float
from shadowref.core.families import ElementwiseExp, step_of
from shadowref.testing._running.miscounts import miscount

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
    is_out_of_memory: bool = False
    #: The mistake, if finding it was what made this a failure.
    cause: str | None = None

    @property
    def symptom(self) -> tuple[bool, bool]:
        """No result, one of the wrong shape and wrong values have different causes."""
        return self.actual is None, self.wrong is None


def _float_dtype(option: str, given: Any) -> DType | None:
    dtype = None if given is None else any_dtype(given, option)
    if dtype is not None and not is_float(dtype):
        raise ValueError(f"{option}={dtype} is not a float dtype")
    return dtype


class Standard:
    """Compares results with their bounds."""

    def __init__(
        self,
        atol: float = 0,
        accumulate: Any = None,
        ties: str | None = None,
        precision: str | None = None,
        bound: str = "rigorous",
        intermediates: Any = None,
    ) -> None:
        if not is_number(atol) or not 0 <= atol < math.inf:
            raise ValueError(f"atol={atol!r} must be finite and at least 0")
        one_of("ties", ties, None, "exact", "any")
        one_of("precision", precision, None, *PRECISIONS)
        one_of("bound", bound, "rigorous", "statistical")
        self.atol, self.any_ties = atol, ties == "any"
        self.rules = replace(
            LENIENT,
            accumulate=_float_dtype("accumulate", accumulate),
            intermediates=_float_dtype("intermediates", intermediates),
            precision=precision,
            statistical=bound == "statistical",
        )

    def with_options(self, options: Arguments) -> "Standard":
        """Return a standard that differs in ``precision`` or ``intermediates``."""
        other, given = copy.copy(self), Standard(**options).rules
        other.rules = replace(self.rules, **{k: getattr(given, k) for k in options})
        return other

    def answer(self, expression: Exp | tuple[Exp, ...]) -> Answer:
        """Bound one result, or each of a tuple."""
        if isinstance(expression, tuple):
            return tuple(map(self.bound_of, expression))
        return self.bound_of(expression)

    def bound_of(
        self, expression: Exp, instead: Mapping[Exp, Array] | None = None
    ) -> Bounded:
        """Bound one result. ``instead`` settles the elements of some nodes."""
        if isinstance(expression, Measured):
            return expression.bound
        # Ties in the last step are judged by `compare`, which loses no gradient.
        is_open = self.any_ties and not self._last_ties(expression)
        return expected(expression, replace(self.rules, open_ties=is_open), instead)

    def _last_ties(self, expression: Exp | None) -> TiedWindows | None:
        """Return the windows of a last step that routes a gradient known exactly."""
        windows = tied_windows(expression, self.rules) if self.any_ties else None
        if windows is None or expression is None:
            return None
        operands = (expected(e, self.rules) for e in expression._operands)
        return windows if all(x.is_exact for x in operands) else None

    def given_choices(
        self, roots: Sequence[Exp], bounds: Sequence[Bounded], results: Sequence[Array]
    ) -> Sequence[Bounded]:
        """If a kernel returns an index that it was free to choose, hold it to that."""
        made: dict[Exp, Array] = {}
        for root, bound, actual in zip(roots, bounds, results, strict=True):
            if (bound.choices or bound.invalid) and not self.compare(
                actual, bound, None
            ):
                made |= _at_its_source(root, actual)
        if not made:
            return bounds
        return [self.bound_of(root, made) for root in roots]

    def explains(self, other: Bounded, actual: Array, wrong: Array | None) -> bool:
        """Tell whether ``actual`` is ``other``, and not just since anything passes."""
        is_telling = wrong is None or (wrong & ~other.unspecified).any()
        return bool(is_telling) and not self.wrong(actual, other).any()

    def wrong(self, actual: Array, bound: Bounded) -> Array:
        """Mark the elements that are outside their bound, and ``atol`` beyond it."""
        if not self.atol:
            return bound.wrong(actual)
        if isinstance(bound, MeasuredBound) and is_float(bound.dtype):
            return bound.loosened(self.atol).wrong(actual)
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
        if isinstance(bound, MeasuredBound):
            return self._compared_as_measured(actual, bound) if wrong.any() else None
        if not wrong.any():
            return (
                None
                if expression is None
                else self._miscounted(actual, bound, expression)
            )
        windows = self._last_ties(expression)
        if windows and windows.allows(actual, wrong):
            return None
        return Failure(_counted(wrong), bound, actual, wrong)

    def _miscounted(self, actual: Array, bound: Bounded, root: Exp) -> Failure | None:
        if self.atol or not (found := miscount(actual, bound, root, self.rules)):
            return None
        cause, tight = found
        wrong = tight.wrong(actual)
        return Failure(_counted(wrong), tight, actual, wrong, cause=str(cause))

    def _compared_as_measured(
        self, actual: Array, rough: MeasuredBound
    ) -> Failure | None:
        bound = rough if rough.refined is None else rough.refined()
        if not (wrong := self.wrong(actual, bound)).any():
            return None
        if Bounded.wrong(bound.loosened(self.atol), actual).any():
            return Failure(_counted(wrong), bound, actual, wrong)
        factor = bound.factor(actual)
        problem = (
            f"on average its elements are {abs(factor):.2%} too "
            f"{'large' if factor > 0 else 'small'}, where rounding explains "
            f"{bound.most_factor:.2%}"
        )
        return Failure(problem, bound, actual, wrong, cause="a constant factor")


def _at_its_source(root: Exp, index: Array) -> dict[Exp, Array]:
    """Follow an index back through moves, such as a reshape, to the node that chose."""
    source = root
    while len(source._operands) == 1 and (
        source._only_moves() or _casts_an_index(source)
    ):
        (source,) = source._operands
    places = np.arange(source.size).reshape(source.shape)
    taken = expected(root, instead={source: places}).value.astype(np.int64)
    if not np.array_equal(np.unique(taken), places.ravel()):  # the others stay open
        return {root: index}
    chosen = np.zeros(source.shape, source.dtype)
    chosen.flat[taken] = index
    return {source: chosen}


def _casts_an_index(node: Exp) -> bool:
    is_cast = isinstance(node, ElementwiseExp) and step_of(node) is None
    return is_cast and node.dtype.kind in "iu" and node._operands[0].dtype.kind in "iu"


def _counted(wrong: Array) -> str:
    count = np.count_nonzero(wrong)
    return f"{count} of {wrong.size} elements {'is' if count == 1 else 'are'} wrong"


def placed(failure: Failure, place: int, answer: Answer) -> Failure:
    """Say which result failed, if the answer is a tuple."""
    if not isinstance(answer, tuple):
        return failure
    return replace(
        failure, place=place, problem=f"in result {place}, {failure.problem}"
    )
