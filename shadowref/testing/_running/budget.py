"""``Budget``: the time that one call of ``check`` may take."""

import math
import time
from typing import Any

from shadowref.casekit.drawing.options import is_number

_MOMENT = 1e-6


class Budget:
    """Hands each stage of a check its deadline."""

    def __init__(self, seconds: Any = None) -> None:
        if seconds is not None and not (is_number(seconds) and seconds > 0):
            raise ValueError(f"time_limit={seconds!r} must be a positive number")
        self.seconds = math.inf if seconds is None else float(seconds)
        self._end = time.monotonic() + self.seconds

    def is_spent(self) -> bool:
        """Tell whether the whole call's time is up."""
        return time.monotonic() > self._end

    def left(self) -> float:
        """Return the seconds that are left, or a moment if there are none."""
        return max(self._end - time.monotonic(), _MOMENT)

    def deadline(self, seconds: float, share: float = 1 / 3) -> float:
        """Give a stage ``seconds``, but at most this share of the time that is left."""
        return time.monotonic() + min(seconds, share * self.left())
