"""Naming a failure's cause. A guess is made only if it reproduces the wrong result."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowref.core import ShadowrefError, dtypes
from shadowref.testing._bounded import Array, Bounded, bounded, moved
from shadowref.testing._calling import flattened
from shadowref.testing._conventions import other_conventions
from shadowref.testing._evaluate import expected, is_hollow
from shadowref.testing._judging import Failure, Judge
from shadowref.testing._outcomes import Unsupported
from shadowref.testing._specs import Case
from shadowref.testing._steps import monotone
from shadowref.testing._ties import ROUTINGS, Contest

#: A cause, and the test of whether it holds.
Guess = tuple[str, Callable[[], Any]]
#: Under another convention the arguments may make no expression that can be evaluated.
_NOT_APPLICABLE = ShadowrefError, ValueError, IndexError, OverflowError, Unsupported


def likely_cause(judge: Judge, failures: Sequence[tuple[Case, Failure]]) -> str | None:
    """Explain the first of ``failures``.

    On a tiny case several conventions may agree by chance, so a cause must explain
    other, larger failures too. Of those that do nearly best, the most telling wins.
    """
    first, *others = [_causes(judge, *pair) for pair in failures]
    support = {cause: sum(cause in found for found in others) for cause in first}
    enough = max(max(support.values(), default=0) / 2, bool(others))
    return next((cause for cause in first if support[cause] >= enough), None)


def _causes(judge: Judge, case: Case, failure: Failure) -> list[str]:
    found = []
    with np.errstate(all="ignore"):
        for cause, holds in _Suspect(judge, case, failure).guesses():
            with contextlib.suppress(*_NOT_APPLICABLE):
                if holds():
                    found.append(cause)
    return found


class _Suspect:
    """One failure, and the guesses that might explain it, the most telling first."""

    def __init__(self, judge: Judge, case: Case, failure: Failure) -> None:
        self.judge, self.case, self.failure = judge, case, failure
        self.bound, self.rules = failure.bound, judge.standard.rules
        self.arrays = {
            k: v for k, v in case.arguments.items() if isinstance(v, np.ndarray)
        }
        self.actual: Any = failure.actual

    def guesses(self) -> Iterator[Guess]:
        if not all(array.flags.c_contiguous for array in self.arrays.values()):
            yield (
                "it assumes C-contiguous inputs: a contiguous copy passes",
                self._passes_copied,
            )
        if self.actual is None or self.actual.dtype != self.bound.dtype:
            return
        if self.failure.unwritten is not None:
            yield from self._unwritten(self.failure.unwritten)
            return
        if is_hollow(self.case.expression):  # the guesses below evaluate it
            return
        if self.failure.wrong is not None:
            yield from self._of_extremes()
            yield from self._of_ties()
        if (
            self.failure.wrong is not None
            or self.actual.shape != self.bound.value.shape
        ):
            for cause, changes in other_conventions(self.case.arguments):
                yield cause, partial(self._equals_with, changes)
            yield from self._of_layout()
        if self.failure.wrong is not None:
            yield from self._of_values(self.failure.wrong)

    def _equals(self, other: Bounded) -> bool:
        """Tell whether the result is ``other``, and not just since anything passes."""
        if other.value.shape != self.actual.shape or other.dtype != self.actual.dtype:
            return False
        wrong = self.failure.wrong
        telling = wrong is None or (wrong & ~other.unspecified).any()
        return bool(telling) and not self.judge.standard.wrong(self.actual, other).any()

    def _bound_with(self, changes: dict[str, Any]) -> Bounded:
        other = self.case.spec.build(**self.case.arguments | changes)
        if other.size != self.actual.size or is_hollow(other):
            raise ValueError("this is not what was computed, and it may be vast")
        return expected(other, self.rules)

    def _equals_with(self, changes: Callable[[], dict[str, Any]]) -> bool:
        other = self._bound_with(changes())
        if self.failure.wrong is not None:
            # It may have filled a buffer of the right shape in the other order.
            other = moved(other, lambda array: array.reshape(self.actual.shape))
        return self._equals(other)

    def _passes_copied(self) -> bool:
        copies = {
            name: np.array(array, order="C") for name, array in self.arrays.items()
        }
        return (
            self.judge.failure(Case(self.case.spec, self.case.arguments | copies))
            is None
        )

    def _unwritten(self, missed: Array) -> Iterator[Guess]:
        for where in _tails(missed):
            yield f"an unwritten tail: it never writes the end of {where}", lambda: True
        yield "it leaves some of out unwritten, or adds to what out held", lambda: True

    def _of_extremes(self) -> Iterator[Guess]:
        arguments, dtype = flattened(self.case.arguments), self.bound.dtype
        reducer = str(arguments.get("reducer") or arguments.get("pool_type"))
        name = {"maximum": "maximum", "MAX": "maximum", "minimum": "minimum"}.get(
            reducer
        )
        sign = -1 if name == "maximum" else 1
        starts: dict[str, float] = {"0": 0} if name and "src" in arguments else {}
        if starts and dtype.kind == "f":
            limit = "lowest" if sign < 0 else "highest"
            starts[f"the {limit} finite number"] = sign * dtypes.normal_range(dtype)[1]
        for words, start in starts.items():
            clamped = monotone(
                getattr(np, str(name)), self.bound, bounded(dtype.type(start))
            )
            yield f"its {name} starts from {words}", partial(self._equals, clamped)
        neutral = sign * np.inf if name else 0
        without = {
            key: np.where(np.isnan(array), array.dtype.type(neutral), array)
            for key, array in self.arrays.items()
            if array.dtype.kind == "f" and np.isnan(array).any()
        }
        if without:
            yield (
                "it skips NaN, which must propagate",
                partial(self._equals_with, lambda: without),
            )

    def _of_ties(self) -> Iterator[Guess]:
        contest = Contest.of(self.case.expression, self.rules)
        if contest is None:
            return
        for routing, words in ROUTINGS.items():
            cause = f"it {words}. If that is intended, pass ties='any'"
            yield cause, partial(contest.follows, routing, self.actual)

    def _of_layout(self) -> Iterator[Guess]:
        if self.bound.value.ndim < 3:
            return
        result = moved(self.bound, lambda array: np.moveaxis(array, -3, -1))
        yield "its result is channels-last", partial(self._equals_in_any_shape, result)
        yield "it takes its input to be channels-last", self._reads_channels_last
        yield "it takes its input's memory to be channels-last", self._reads_nhwc_memory

    def _equals_in_any_shape(self, other: Bounded) -> bool:
        return self._equals(
            moved(other, lambda array: array.reshape(self.actual.shape))
        )

    def _reads_channels_last(self) -> bool:
        inputs = {key: np.moveaxis(a, -1, -3) for key, a in self.arrays.items()}
        free_shape = dict.fromkeys(self.case.arguments.keys() & {"pshape"})
        other = self._bound_with(inputs | free_shape)
        return self._equals(moved(other, lambda array: np.moveaxis(array, -3, -1)))

    def _reads_nhwc_memory(self) -> bool:
        inputs = {
            key: np.moveaxis(a.reshape(np.moveaxis(a, -3, -1).shape), -1, -3)
            for key, a in self.arrays.items()
        }
        other = self._bound_with(inputs)
        last = moved(other, lambda array: np.moveaxis(array, -3, -1))
        return self._equals(other) or self._equals_in_any_shape(last)

    def _of_values(self, wrong: Array) -> Iterator[Guess]:
        actual, value = self.actual[wrong], self.bound.value[wrong]
        yield "its result is all zeros", lambda: not self.actual.any()
        if actual.dtype.kind == "f":
            for narrow in "float32", "float16":
                cause = f"a narrow accumulator: it is as if it summed in {narrow}"
                yield cause, partial(self._sums_in, np.dtype(narrow), wrong)
            yield (
                "it loses NaN: only elements that should be NaN are wrong",
                np.isnan(value).all,
            )
            yield "only the sign of a zero is wrong", (actual == value).all
        for where in _tails(wrong):
            cause = f"an unwritten or mishandled tail: only the end of {where} is wrong"
            yield cause, lambda: True

    def _sums_in(self, narrow: np.dtype[Any], wrong: Array) -> bool:
        allowed = self.rules.accumulate or dtypes.accumulator(self.bound.dtype)
        if narrow.itemsize >= allowed.itemsize:
            return False
        loose = expected(self.case.expression, replace(self.rules, accumulate=narrow))
        # Where the narrow type may overflow anything passes; only an overflow tells.
        vague = wrong & loose.unspecified & np.isfinite(self.actual)
        return not (loose.wrong(self.actual).any() or vague.any())


def _tails(marked: Array) -> Iterator[str]:
    """Name the axes along which only a remainder after whole vectors is marked."""
    views = {
        f"axis {a - marked.ndim}": np.moveaxis(marked, a, -1)
        for a in reversed(range(marked.ndim))
    }
    for where, view in (views | {"the flattened result": marked.reshape(-1)}).items():
        extent = view.shape[-1]
        first = int(np.argmax(view.reshape(-1, extent).any(axis=0)))
        widths = [2**n for n in range(1, 11)]
        if any(
            0 < extent // width * width <= first and extent % width for width in widths
        ):
            yield where
