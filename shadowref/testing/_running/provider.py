"""Running Hypothesis so that a seed alone decides the cases.

Left to itself, Hypothesis now and then draws a constant that it found in the user's
source files, so that editing any of them changes what a seed gives. It also favours
small integers, whereas our choices are meant to be equally likely.
"""

import contextlib
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.errors import HypothesisWarning, Unsatisfiable
from hypothesis.internal.conjecture import providers
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

#: For each stratum of a run, the values that have yet to come up.
_DECKS: ContextVar[dict[tuple[str, int], list[int]]] = ContextVar("decks")


class Stop(BaseException):
    """Ends a run. Hypothesis would take any ``Exception`` for one more failure."""


class EvenProvider(providers.HypothesisProvider):
    """Makes our own choices, and leaves those of a user's strategy to Hypothesis."""

    _prepared: tuple[int, str | None] | None = None

    def _maybe_draw_constant(self, *_: Any, **__: Any) -> None:
        return None

    def prepare_choice(self, count: int, stratum: str | None) -> None:
        """Hear from a ``Choice`` that the next integer is for it."""
        self._prepared = count, stratum

    def draw_integer(
        self, min_value: Any = None, max_value: Any = None, **more: Any
    ) -> int:
        prepared, self._prepared = self._prepared, None
        if prepared is None or (min_value, max_value) != (0, prepared[0] - 1):
            return super().draw_integer(min_value, max_value, **more)
        (count, stratum), random = prepared, self._random
        assert random is not None
        if stratum is None:
            return random.randrange(count)
        deck = _DECKS.get().setdefault((stratum, count), [])
        if not deck:
            deck += random.sample(range(count), count)
        return deck.pop()


providers.AVAILABLE_PROVIDERS["shadowref"] = f"{__name__}.{EvenProvider.__name__}"


def for_each(
    strategy: SearchStrategy[T], count: int, start: int, visit: Callable[[T], None]
) -> None:
    """Let Hypothesis call ``visit``, quietly, whatever profile the user has loaded."""

    @seed(start)
    @settings(
        backend="shadowref",
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(strategy)
    def visit_drawn(drawn: T) -> None:
        visit(drawn)

    token = _DECKS.set({})
    try:
        # If no case can be drawn, the caller sees that nothing was visited.
        with contextlib.suppress(Unsatisfiable, Stop), warnings.catch_warnings():
            warnings.simplefilter("ignore", HypothesisWarning)  # about its own reports
            visit_drawn()
    finally:
        _DECKS.reset(token)
