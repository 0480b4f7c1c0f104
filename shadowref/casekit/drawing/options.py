"""Which part of a function's domain to draw from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shadowref.casekit.drawing.layouts import QUIRKS
from shadowref.core import Call

#: Every kernel must take an axis this long. A longer one is called very long.
USUAL_EXTENT = 300


@dataclass(frozen=True)
class Options:
    """The settings that every spec honours."""

    #: ``"any"``, ``"no-nan"`` or ``"finite"``.
    values: str = "any"
    #: The largest finite absolute value, or the smallest and the largest.
    magnitude: Any = None
    #: ``"contiguous"``; ``"any"`` for other orders, gaps, negative strides and
    #: read-only arrays; or ``"raw"`` for unaligned and big-endian ones as well.
    layout: str = "contiguous"
    #: The fewest elements on an axis. 0 adds empty tensors.
    min_extent: int = 1
    #: How far one or two axes at a time grow.
    max_extent: int = USUAL_EXTENT
    #: What each named extent may be: an int, a list, a range, a strategy or a name.
    dims: Mapping[str, Any] = field(default_factory=dict)
    #: Whether to draw convenient forms too, such as ``axis=-1``: see docs/testing.md.
    shorthand: bool = False
    #: Whether to draw bfloat16, and the ops beyond mshadow's, without being asked to.
    extended: bool = False
    #: About how many elements an operand has at most, and how many reads a case
    #: takes. The defaults keep the pure-Python reference quick.
    max_size: int = 6000
    max_work: int = 20000

    def __post_init__(self) -> None:
        one_of("values", self.values, "any", "no-nan", "finite")
        one_of("layout", self.layout, *QUIRKS)
        one_of("shorthand", self.shorthand, False, True)
        one_of("extended", self.extended, False, True)
        for name in "min_extent", "max_extent", "max_size", "max_work":
            if not is_number(value := getattr(self, name)) or not value >= 0:
                raise ValueError(f"{name}={value!r} must be a number, at least 0")
        for name in "min_extent", "max_extent":
            Call("options").integer(name, getattr(self, name))
        if not self.min_extent <= self.max_extent or self.max_extent < 1:
            raise ValueError(
                f"min_extent={self.min_extent} must be from 0 to "
                f"max_extent={self.max_extent}, which must be at least 1"
            )
        object.__setattr__(self, "magnitude", _magnitude(self.magnitude))
        object.__setattr__(self, "dims", _dims(self.dims))


def is_number(value: Any) -> bool:
    """Tell whether an option is a Python or a NumPy number."""
    return isinstance(value, Real)


def one_of(name: str, value: Any, *allowed: Any) -> None:
    """Refuse an option that has none of the ``allowed`` values."""
    if not any(value is item or value == item for item in allowed):
        known = ", ".join(repr(item) for item in allowed if item is not None)
        raise ValueError(f"{name}={value!r} is none of {known}")


def _magnitude(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    pair = tuple(given) if isinstance(given, tuple | list) else (0, given)
    are_numbers = len(pair) == 2 and all(map(is_number, pair))
    if not (are_numbers and 0 <= pair[0] <= pair[1] > 0 and pair[0] < math.inf):
        raise ValueError(
            f"magnitude={given!r} must be a positive number, or (smallest, largest) "
            "with 0 <= smallest <= largest"
        )
    return float(pair[0]), float(pair[1])


def _dims(given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"dims={given!r} must be a dict, such as {{'K': [64, 4096]}}")
    dims: dict[str, Any] = {}
    for name, entry in (given or {}).items():
        if not isinstance(entry, st.SearchStrategy | range | str):
            items = entry if isinstance(entry, list | tuple | np.ndarray) else [entry]
            entry = [Call("dims").integer(name, item, least=0) for item in items]
        if not isinstance(entry, st.SearchStrategy) and not entry:
            raise ValueError(f"dims: {name}={entry!r} holds no extent")
        dims[name] = entry
    return dims
