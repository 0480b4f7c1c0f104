"""Recording the choices behind a case, to make it again with other contents."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shadowref.casekit.drawing.drawer import Misfit
from shadowref.casekit.specs import Case, arrays_of


class Recording:
    """Stands in for Hypothesis's ``draw``, and remembers what it gave."""

    def __init__(self, draw: Callable[..., Any]) -> None:
        self._draw = draw
        self._drawn: list[tuple[Any, Any]] = []

    def __call__(self, strategy: Any) -> Any:
        self._drawn.append((_kind(strategy), self._draw(strategy)))
        return self._drawn[-1][1]

    def playback(self) -> Callable[..., Any]:
        """Return a ``draw`` that gives the same values again."""
        left = iter(self._drawn)

        def draw(strategy: Any) -> Any:
            kind, value = next(left, (None, None))
            if kind != _kind(strategy):
                raise Misfit("the other contents led to other choices")
            return value

        return draw


def _kind(strategy: Any) -> tuple[type, int | None]:
    return type(strategy), vars(strategy).get("count")


def same_buffers(one: Case, other: Case) -> bool:
    """Tell whether the arrays of one case fit the memory of the other's."""

    def layouts(case: Case) -> dict[str, Any]:
        return {k: (v.shape, v.dtype, v.strides) for k, v in arrays_of(case).items()}

    return layouts(one) == layouts(other)


def changed_operands(one: Case, other: Case) -> list[str]:
    """Name the arrays that differ between two cases with the same buffers."""
    return [
        name
        for name, array in arrays_of(one).items()
        if array.tobytes() != np.asarray(other.arguments[name]).tobytes()
    ]
