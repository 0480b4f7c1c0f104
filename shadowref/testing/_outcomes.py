"""How a check can end."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from shadowref.casekit.bounds.bounded import Array
from shadowref.core import ShadowrefError

_REASONS_SHOWN = 3
MEASURED = "The bounds were measured on the reference, so this is no proof."


class Unsupported(Exception):
    """Raise this from an implementation for a case that it does not claim to handle."""


class Inconclusive(UserWarning):
    """A warning that a check passed but proves little. The message says why.

    Usually the error bounds were so loose that a plainly wrong result, such as all
    zeros, would have passed too.
    """


class UsageError(ShadowrefError, TypeError):
    """An implementation cannot be called as asked, which is no fault in its results."""


class NothingCompared(ShadowrefError, ValueError):
    """No example was compared, so passing would mean nothing."""


class Mismatch(AssertionError):
    """An implementation is wrong. The message says where, and how to reproduce it.

    Attributes
    ----------
    case : Case or None
        The smallest failing case found. ``case.arguments`` is a dict.
    expected, actual : ndarray or None
        The right result, and the implementation's if it gave one.
    cause : str or None
        The likely mistake, if a known one would explain the wrong result.
    script : str or None
        Python that reproduces the failure.
    """

    case: Any = None
    expected: Array | None = None
    actual: Array | None = None
    cause: str | None = None
    script: str | None = None

    def __init__(self, text: str, **details: Any) -> None:
        super().__init__(text)
        vars(self).update(details)


@dataclass
class Report:
    """A summary of what a passing check covered.

    Attributes
    ----------
    spec : str
        The function that was checked.
    seed : int or None
        Pass it again to draw the same cases.
    examples : int
        How many cases were compared.
    unsupported : int
        How many cases were skipped because the implementation does not support them.
    counts : Counter
        For each situation, such as ``"overlapping windows"``, ``"ties"`` or
        ``"NaN"``, how many of the compared cases had it.
    unspecified : float
        The fraction of the compared elements that had no usable error bound, so that
        any value would have passed.
    resolution : float
        The tightest error bound of any element, relative to that element's value. A
        result with a larger relative error in every element would have failed. It is 0
        if some nonzero element had to be exact.
    long_resolution : float
        The error bound of a typical element in the cases with the longest axes,
        relative to that element. A smaller error that only they have may pass.
    largest : int
        The length of the longest axis in a compared case.
    reasons : Counter
        Why cases were unsupported, with how many for each reason.
    measured : bool
        Whether the bounds were measured on a reference, and so prove nothing.
    cut_short : bool
        Whether ``time_limit`` ended the run before it had all its examples.
    """

    spec: str
    seed: int | None = None
    examples: int = 0
    unsupported: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    unspecified: float = 0.0
    resolution: float = math.inf
    largest: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    long_resolution: float = math.inf
    measured: bool = False
    cut_short: bool = False
    #: Further lines, on how the cases were drawn.
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        declined = f", {self.unsupported} unsupported" if self.unsupported else ""
        seed = "" if self.seed is None else f" (seed={self.seed})"
        examples = f"{self.examples} example{'s' * (self.examples != 1)}"
        lines = [
            f"{self.spec}: {examples} passed{declined}{seed}",
            f"unspecified: {self.unspecified:.1%} of elements, "
            f"resolution: {self.resolution:.2g}, largest axis: {self.largest}",
            f"resolution at the longest axes: typically {self.long_resolution:.2g}",
            *["The run was cut short by time_limit."] * self.cut_short,
            *[MEASURED] * self.measured,
            *self.notes,
        ]
        reasons = _commonest_first(self.reasons)[:_REASONS_SHOWN]
        lines += [f"{n:6} unsupported: {why}" for why, n in reasons]
        lines += [f"{n:6} {what}" for what, n in _commonest_first(self.counts)]
        return "\n".join(lines)


def _commonest_first(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
