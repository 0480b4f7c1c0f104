"""Timing functions in turn, in this process."""

import math
import time
from collections.abc import Callable
from typing import Any

_LEAST_TURNS, _SECONDS = 3, 0.15


def best_times(*functions: Callable[[], Any]) -> list[float]:
    """Take turns, so that a slow spell of the machine falls on all of them."""
    best, turns, began = [math.inf] * len(functions), 0, time.perf_counter()
    while turns < _LEAST_TURNS or time.perf_counter() - began < _SECONDS:
        for place, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[place] = min(best[place], time.perf_counter() - start)
        turns += 1
    return best
