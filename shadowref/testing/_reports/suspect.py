"""``Suspect``: one failure, on which guesses at its cause are tried."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.specs import Case
from shadowref.core import Exp, Tensor
from shadowref.core.dtypes import is_float
from shadowref.core.graph import postorder
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.standard import Failure, Standard

#: A cause, and the test of whether it holds. A test may return a fuller text.
Guess: TypeAlias = tuple[str, Callable[[], Any]]


class OutOfTime(Exception):
    """Ends the search for a cause."""


@dataclass(frozen=True, eq=False)
class Suspect:
    standard: Standard
    expression: Exp
    failure: Failure
    #: The call, and what can make it again. ``assert_matches`` has neither.
    case: Case | None = None
    judge: Judge | None = None
    #: Whether the expression is cheap enough to evaluate again for each guess.
    may_evaluate: bool = True
    #: When the search for a cause must end.
    deadline: float = math.inf

    def check_the_time(self) -> None:
        """Raise ``OutOfTime`` after the deadline."""
        if time.monotonic() > self.deadline:
            raise OutOfTime

    @property
    def actual(self) -> Array:
        assert self.failure.actual is not None
        return self.failure.actual

    @cached_property
    def float_leaves(self) -> dict[Exp, Array]:
        """The operands that hold floats, with their elements."""
        nodes = postorder(self.expression) if self.may_evaluate else ()
        leaves = [e for e in nodes if isinstance(e, Tensor) and is_float(e.dtype)]
        return {leaf: np.array(leaf.numpy(), leaf.dtype) for leaf in leaves}

    def equals(self, other: Bounded) -> bool:
        """Tell whether the result is ``other``."""
        actual, wrong = self.actual, self.failure.wrong
        if other.value.shape != actual.shape or other.dtype != actual.dtype:
            return False
        return self.standard.explains(other, actual, wrong)

    def equals_with(self, elements: dict[Exp, Array]) -> bool:
        """Tell whether the result is right for operands that hold other elements."""
        self.check_the_time()
        return self.equals(expected(self.expression, self.standard.rules, elements))
