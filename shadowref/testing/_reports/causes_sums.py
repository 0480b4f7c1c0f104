"""Causes that lie in a sum. They are tried by adding up a few elements' terms again."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from shadowref.casekit.bounds.bounded import Array, distance
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.nodes import terms_of
from shadowref.core import DType, Tensor, dtypes
from shadowref.core.dtypes import is_float
from shadowref.testing._reports.suspect import Guess, Suspect

#: How many of the wrong elements are added up again.
_SAMPLE = 16
#: The numbers of terms that kernels add in one step.
_TILES = tuple(2**n for n in range(13))
#: Adding with one rounding a step takes a Python loop, of at most this many steps.
_MOST_STEPS = 1024


def guesses(suspect: Suspect, may_fit: bool) -> Iterator[Guess]:
    sums, dtype = _Sums(suspect), suspect.actual.dtype
    if is_float(dtype):
        allowed = suspect.standard.rules.accumulate or dtypes.accumulator(dtype)
        for narrow in dict.fromkeys([*map(np.dtype, ("float32", "float16")), dtype]):
            if narrow.itemsize < allowed.itemsize:
                cause = f"a narrow accumulator: it is as if it summed in {narrow}"
                yield cause, partial(sums.accumulate_in, narrow)
    if may_fit:
        yield (
            "a dropped tile",
            partial(sums.tile, -1, "a dropped tile: it leaves out {}"),
        )
        yield (
            "a repeated tile",
            partial(sums.tile, 1, "a repeated tile: it adds {} twice"),
        )


class _Sums:
    """Some of the wrong elements of a sum, each with its terms."""

    def __init__(self, suspect: Suspect) -> None:
        self._suspect, failure = suspect, suspect.failure
        assert failure.wrong is not None
        wrong = np.flatnonzero(failure.wrong)
        self._places = wrong[:: max(wrong.size // _SAMPLE, 1)][:_SAMPLE]
        arrays = suspect.actual, failure.bound.value, failure.bound.error
        self.actual, self.value, self.error = (x.flat[self._places] for x in arrays)

    @cached_property
    def _terms(self) -> tuple[Array, float]:
        """Return one row of terms for each element, and what scales their sums."""
        node, rules = self._suspect.expression, self._suspect.standard.rules
        operands = node._operands
        is_cheap = self._suspect.may_evaluate or all(
            isinstance(e, Tensor) for e in operands
        )
        if not is_cheap or terms_of.dispatch(type(node)) is terms_of.dispatch(object):
            raise ValueError("the result is no sum")
        values = {
            e: e.numpy() if isinstance(e, Tensor) else expected(e, rules).value
            for e in operands
        }
        indices = [
            tuple(map(int, np.unravel_index(p, node.shape))) for p in self._places
        ]
        found = [one for index in indices if (one := terms_of(node, values, index))]
        wide = np.float64 if is_float(node.dtype) else node.dtype
        rows = np.zeros((len(found), max(terms.size for terms, _ in found)), wide)
        for row, (terms, _) in zip(rows, found, strict=True):
            row[: terms.size] = terms
        return rows, found[0][1]

    def accumulate_in(self, narrow: DType) -> bool:
        """Tell whether adding in order, in ``narrow``, gives exactly these results."""
        terms, scale = self._terms
        for tile in (n for n in _TILES if n <= terms.shape[1]):
            steps = np.add.reduceat(terms, range(0, terms.shape[1], tile), axis=1)
            totals = [np.add.accumulate(steps.astype(narrow), axis=1)[:, -1]]
            if steps.shape[1] <= _MOST_STEPS:
                totals.append(_fused_sum(steps, narrow))
            for total in totals:
                result = (total.astype(np.float64) * scale).astype(self.actual.dtype)
                if not distance(result, self.actual).any():
                    return True
        return False

    def tile(self, sign: int, words: str) -> str | None:
        """Find the run of terms that, added ``sign`` more times, gives the results."""
        terms, scale = self._terms
        count = terms.shape[1]
        starts, ends = _runs(count)
        zeros = np.zeros((len(terms), 1), terms.dtype)
        so_far = np.concatenate([zeros, terms.cumsum(1, terms.dtype)], axis=1)
        tested = 0
        for row, actual, value, error in zip(
            so_far, self.actual, self.value, self.error, strict=True
        ):
            if not np.isfinite(row[-1]):
                continue
            run = (row[ends] - row[starts]) * terms.dtype.type(scale)
            if is_float(terms.dtype):
                exact = row[-1] * scale + sign * run
                slack = error + dtypes.float_format(value.dtype).epsilon * abs(actual)
                fits = (abs(exact - actual) <= slack) & (run != 0) & np.isfinite(slack)
            else:
                fits = (value + run if sign > 0 else value - run) == actual
            starts, ends, tested = starts[fits], ends[fits], tested + 1
        if not (tested and starts.size):
            return None
        if sign < 0 and ends[0] - starts[0] == count:  # all of it, and so no tile
            return None
        first, last = starts[0], ends[0] - 1
        which = f"term {first}" if first == last else f"terms {first} to {last}"
        return words.format(f"{which} of a sum of {count}")


def _fused_sum(steps: Array, narrow: DType) -> Array:
    """Add as a fused multiply-add does, without rounding the term first."""
    total = np.zeros(len(steps), narrow)
    for step in steps.T:
        total = (total + step).astype(narrow)
    return total


def _runs(count: int) -> tuple[Array, Array]:
    """Return the starts and ends of the runs that a loop over tiles may mishandle.

    The likeliest come first: a remainder, the last tile, and then any tile.
    """
    tiles = [n for n in _TILES if n <= 2 * count]
    tails = [count // n * n for n in tiles] + [max(count - n, 0) for n in tiles]
    starts = [np.array(tails), *(np.arange(0, count, n) for n in tiles)]
    ends = [np.full(len(tails), count)]
    ends += [
        np.minimum(start + n, count) for start, n in zip(starts[1:], tiles, strict=True)
    ]
    return np.concatenate(starts), np.concatenate(ends)
