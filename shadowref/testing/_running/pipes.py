"""Pipes to a program, with a deadline.

Killing the program is not enough to end a wait. What a wrapper script has started may
live on, and hold the other end open.
"""

import io
import os
import selectors
import time
from typing import IO, Any


class TimedPipe(io.RawIOBase):
    """One end of a pipe. It raises ``TimeoutError`` once ``deadline`` has passed."""

    def __init__(self, end: IO[bytes]) -> None:
        self._end, self.deadline = end, 0.0
        os.set_blocking(end.fileno(), False)

    def readable(self) -> bool:
        return self._end.readable()

    def writable(self) -> bool:
        return self._end.writable()

    def readinto(self, buffer: Any) -> int:
        self._wait_for(selectors.EVENT_READ)
        return os.readv(self._end.fileno(), [buffer])

    def write(self, data: Any) -> int:
        """Write all of ``data``."""
        left = memoryview(data).cast("B")
        size = len(left)
        while left:
            self._wait_for(selectors.EVENT_WRITE)
            left = left[os.write(self._end.fileno(), left) :]
        return size

    def _wait_for(self, event: int) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._end, event)
            seconds = self.deadline - time.monotonic()
            if seconds <= 0 or not selector.select(seconds):
                raise TimeoutError
