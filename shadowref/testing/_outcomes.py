"""How a check can end."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from shadowref.casekit.bounds.bounded import Array
from shadowref.core import ShadowrefError

_REASONS_SHOWN = 3


class Unsupported(Exception):
    """Raise this from an implementation for a case that it does not claim to handle."""


class Inconclusive(UserWarning):
    """The result passed, but so would have a plainly wrong one. The text says why."""


class UsageError(ShadowrefError, TypeError):
    """An implementation cannot be called as asked, which is no fault in its results."""


class NothingCompared(ShadowrefError, ValueError):
    """No example was compared, so passing would mean nothing."""


class Mismatch(AssertionError):
    """An implementation is wrong. The text says where, and how to see it again.

    Attributes
    ----------
    case : Case or None
        The smallest failing case found. ``case.arguments`` is a dict.
    expected, actual : ndarray or None
        The right result, and the implementation's if it gave one.
    cause : str or None
        What explains the result, if something was found that does.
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
    """What a run that found nothing wrong did cover.

    Attributes
    ----------
    spec : str
        The function that was checked.
    seed : int or None
        Pass it again to draw the same cases.
    examples : int
        How many cases were compared.
    unsupported : int
        How many the implementation declined.
    counts : Counter
        For each situation, such as ``"overlapping windows"``, ``"ties"`` or
        ``"NaN"``, how many of the compared cases had it.
    unspecified : float
        The share of the compared elements where any result would have passed.
    resolution : float
        The smallest relative error that, applied to all elements, some element would
        have caught. It is 0 if an element that is not zero had to be exact.
    largest : int
        The longest axis in a compared case.
    reasons : Counter
        Why cases were unsupported, with how many for each reason.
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

    def __str__(self) -> str:
        declined = f", {self.unsupported} unsupported" if self.unsupported else ""
        seed = "" if self.seed is None else f" (seed={self.seed})"
        examples = f"{self.examples} example{'s' * (self.examples != 1)}"
        lines = [
            f"{self.spec}: {examples} passed{declined}{seed}",
            f"unspecified: {self.unspecified:.1%} of elements, "
            f"resolution: {self.resolution:.2g}, largest axis: {self.largest}",
        ]
        reasons = self.reasons.most_common(_REASONS_SHOWN)
        lines += [f"{n:6} unsupported: {why}" for why, n in reasons]
        lines += [f"{n:6} {what}" for what, n in self.counts.most_common()]
        return "\n".join(lines)
