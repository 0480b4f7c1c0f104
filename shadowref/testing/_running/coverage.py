"""What a run compared, and whether a plainly wrong result would have passed it too."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import median_low

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, distance, moved
from shadowref.casekit.bounds.measured import MeasuredBound
from shadowref.casekit.bounds.rules import finite_size
from shadowref.core.dtypes import is_code, is_float
from shadowref.testing._outcomes import Inconclusive, Report
from shadowref.testing._running.standard import Answer, Standard, bounds_in

#: Results that no check should pass, each made from the expected one.
_PROBES: dict[str, Callable[[Array], Array]] = {
    "all zeros": np.zeros_like,
    "all NaN": lambda value: np.full_like(value, np.nan),
    "10% high": lambda value: np.asarray(value * 1.1),
    "10% low": lambda value: np.asarray(value * 0.9),
}
#: Which of a tuple of results, and the name of what is tried in its place.
_Probe = tuple[int, str]
#: Trying a probe on so many elements first nearly always settles it.
_GLANCE = 4096
#: A bound below this share of its element catches every probe.
_TIGHT = 0.1
#: A run passes over cases that would take its share of unspecified elements above this.
_UNSPECIFIED_SHARE = 0.05
#: It gives that up after this many for each example that was asked for.
_SKIPS_PER_EXAMPLE = 2
#: The longest axes are those within this factor of the longest of all.
_LONGEST_SPAN = 4
#: Operands up to this size are not to blame for an overflow.
_TAME = 100
_OVERFLOW = (
    "an intermediate may overflow, or a divisor or a comparison may fall either way. "
    "Use inputs of a smaller magnitude, with no large offset."
)
_RANGE = "Give an operand its own range, as in testing.arrays(shape, low=0)."
_UNDEFINED = f"the spec gives NaN there, as the logarithm of a negative does. {_RANGE}"
#: One result may well fit two inputs. So many in a row, with no exception, do not.
_STALE_PASSES = 10
_INSENSITIVE = (
    "They change the right result by less than its bound. Check fewer layers at a "
    "time, or use larger weights."
)
_ROUNDING = "the bounds grow until a divisor or a comparison may fall either way."


class Coverage:
    """Keeps the figures of a :class:`Report` up to date."""

    def __init__(self, report: Report, standard: Standard, examples: int = 0) -> None:
        self._skips_left = _SKIPS_PER_EXAMPLE * examples
        self.report, self._standard = report, standard
        self._elements = self._unspecified = 0
        #: The probes that some element would have caught, and those that were wrong.
        self._caught: set[_Probe] = set()
        self._differed: set[_Probe] = set()
        self._tried: set[_Probe] = set()
        #: How often the right result for other inputs passed, or -1 once it failed.
        self._stale_passes = 0
        #: For the calls with the longest axes: that length, and a typical bound.
        self._typical: list[tuple[int, float]] = []
        #: How many elements are unspecified for each reason.
        self._causes: Counter[str] = Counter()

    def passes_over(self, answers: Sequence[Answer]) -> bool:
        """Tell whether these answers constrain too little to be worth a call."""
        bounds = [bound for answer in answers for bound in bounds_in(answer)]
        vague = sum(np.count_nonzero(bound.unspecified) for bound in bounds)
        size = sum(bound.value.size for bound in bounds)
        in_all = (self._unspecified + vague) / max(self._elements + size, 1)
        if min(in_all, vague / max(size, 1)) <= _UNSPECIFIED_SHARE:
            return False
        self._skips_left -= 1
        return self._skips_left >= 0

    def add(self, answer: Answer, operands: Iterable[Array]) -> None:
        """Count one call that passed."""
        report, bounds, operands = self.report, bounds_in(answer), list(operands)
        shapes = [x.shape for x in operands or [bound.value for bound in bounds]]
        longest = max((n for shape in shapes for n in shape), default=0)
        report.largest = max(report.largest, longest)
        report.measured |= any(isinstance(bound, MeasuredBound) for bound in bounds)
        self._note_typical(longest, bounds)
        if any(bound.unspecified.any() for bound in bounds):
            self._note_why_unspecified(bounds, operands)
        for place, bound in enumerate(bounds):
            self._elements += bound.value.size
            self._unspecified += int(np.count_nonzero(bound.unspecified))
            with np.errstate(all="ignore"):
                if report.resolution:
                    report.resolution = min(report.resolution, self._resolution(bound))
                self._probe(place, bound)
        report.unspecified = self._unspecified / max(self._elements, 1)

    def add_pair(self, first: Answer, second: Answer) -> None:
        """Count two calls of one shape, whose results ought to differ."""
        pairs = zip(bounds_in(first), bounds_in(second), strict=True)
        if self._stale_passes >= 0:
            differ = any(self._standard.wrong(a.value, b).any() for a, b in pairs)
            self._stale_passes = -1 if differ else self._stale_passes + 1

    def decline(self, reason: str) -> None:
        """Count one case that the kernel did not take."""
        self.report.unsupported += 1
        self.report.reasons[reason or "no reason given"] += 1

    def _note_typical(self, longest: int, bounds: Sequence[Bounded]) -> None:
        """Keep ``long_resolution`` up to date, from a sample of each result."""
        typical = []
        for bound in bounds:
            step = bound.value.size // _GLANCE + 1
            ratios = self._ratios(bound.value.flat[::step], bound.error.flat[::step])
            if ratios.size:
                ratio = float(np.quantile(ratios, 0.5, method="lower"))
                typical.append(min(ratio, getattr(bound, "most_factor", ratio)))
        self._typical += [(longest, max(typical))] if typical else []
        least = max((n for n, _ in self._typical), default=0) / _LONGEST_SPAN
        self._typical = [pair for pair in self._typical if pair[0] >= least]
        if self._typical:
            self.report.long_resolution = median_low(x for _, x in self._typical)

    def _note_why_unspecified(
        self, bounds: Sequence[Bounded], operands: list[Array]
    ) -> None:
        sizes = (finite_size(x).max(initial=0) for x in operands if is_float(x.dtype))
        may_overflow = max(sizes, default=0) > _TAME
        for bound in bounds:
            count = int(np.count_nonzero(bound.unspecified))
            undefined = int(np.count_nonzero(bound.unspecified & np.isnan(bound.value)))
            self._causes[_OVERFLOW if may_overflow else _UNDEFINED] += undefined
            self._causes[_OVERFLOW if may_overflow else _ROUNDING] += count - undefined

    def _ratios(self, value: Array, error: Array) -> Array:
        """Return the bound of each finite element but 0, relative to that element."""
        size = np.abs(value, dtype=np.float64)
        counts = (size > 0) & (size < np.inf)
        with np.errstate(all="ignore"):
            return np.asarray((error[counts] + self._standard.atol) / size[counts])

    def _resolution(self, bound: Bounded) -> float:
        least = float(self._ratios(bound.value, bound.error).min(initial=math.inf))
        return min(least, getattr(bound, "most_factor", least))

    def _probe(self, place: int, bound: Bounded) -> None:
        probes = {(place, name) for name in _probe_names(bound)}
        self._tried.update(probes if bound.value.size else ())
        parts = [bound]
        if bound.value.size > _GLANCE and not self._caught.issuperset(probes):
            parts.insert(0, moved(bound, lambda array: array.flat[:_GLANCE]))
        for part in parts:
            for _, name in probes - self._caught:
                probe = _PROBES[name](part.value)
                if self._standard.wrong(probe, part).any():
                    self._caught.add((place, name))
                elif distance(probe, part.value).any() or part.unspecified.any():
                    self._differed.add((place, name))

    def warn_if_mostly_loose(
        self, answer: Answer, advice: str, stacklevel: int = 3
    ) -> None:
        """Warn if a few tight elements are all that would catch a probe."""
        for bound in bounds_in(answer):
            size = bound.value.size
            places = np.random.default_rng(0).choice(size, min(size, _GLANCE), False)
            part = moved(bound, partial(np.take, indices=places))
            for name in _probe_names(bound):
                with np.errstate(all="ignore"):
                    probe = _PROBES[name](part.value)
                    differs = (distance(probe, part.value) > 0) | part.unspecified
                    missed = np.count_nonzero(
                        differs & ~self._standard.wrong(probe, part)
                    )
                if 2 * missed > places.size:
                    message = (
                        f"{self.report.spec} passed, but so would a result that is "
                        f"{name} in {missed / places.size:.0%} of its elements."
                    )
                    warnings.warn(
                        f"{message} {advice}", Inconclusive, stacklevel=stacklevel
                    )
                    return

    def warn_if_inconclusive(
        self, advice: str, *, operands_were_drawn: bool = False, stacklevel: int = 3
    ) -> bool:
        """Warn if a probe passed everywhere, and return whether one did.

        ``advice`` is for too wide a bound. One result that simply has to be all zeros
        is fine, but a whole run is not.
        """
        passed = (self._tried if operands_were_drawn else self._differed) - self._caught
        if passed:
            names = {name for _, name in passed}
            results = " or ".join(name for name in _PROBES if name in names)
            what = f"a result that is {results}. {self._why(passed, advice)}"
        elif self._stale_passes >= _STALE_PASSES:
            what = f"a kernel that ignores its inputs. {_INSENSITIVE}"
        else:
            return False
        message = f"{self.report.spec} passed, but so would {what}"
        warnings.warn(message, Inconclusive, stacklevel=stacklevel)
        return True

    def _why(self, passed: set[_Probe], advice: str) -> str:
        report = self.report
        if report.unspecified > 1 / 2:
            ((cause, _),) = self._causes.most_common(1)
            because = f"{cause} {advice}" if cause == _ROUNDING else cause
            share = f"{report.unspecified:.0%} of the elements are unspecified"
            return f"{share}, because {because}"
        if not passed & self._differed:
            return f"No right result held a finite number other than 0. {_RANGE}"
        wide = f"The tightest bound is {report.resolution:.2g} times its element"
        if report.resolution < _TIGHT:
            wide = f"Result {min(passed)[0]} has only wide bounds"
        if report.resolution == math.inf:
            wide = "The right elements are all 0, NaN or infinite"
        if self._standard.atol:
            return f"{wide}, with atol. Lower atol, or use larger inputs."
        return f"{wide}, since a long sum may round or cancel that much. {advice}"


def _probe_names(bound: Bounded) -> list[str]:
    """Only zeros make sense in place of integers, or of codes, which lie far apart."""
    is_fine = is_float(bound.dtype) and not is_code(bound.dtype)
    return list(_PROBES)[: None if is_fine else 1]
