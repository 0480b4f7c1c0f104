"""Running calls in a child process, so that a crash or a hang is only a failure."""

import faulthandler
import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

from shadowref.core.processes import ending
from shadowref.testing._outcomes import UsageError
from shadowref.testing._running.calling import Outcome

DEFAULT_SECONDS = 5.0
#: Once a kernel has hung, wait this many times as long as its slowest call took.
_PATIENCE, _LEAST_SECONDS = 20, 0.5


def require_posix(feature: str) -> None:
    """Refuse a feature that needs the processes of Linux or macOS."""
    if not hasattr(os, "fork"):
        raise UsageError(f"{feature} needs Linux or macOS. On Windows, use WSL.")


class Isolation:
    """Forks for each case, so closures work and no damage outlives its case."""

    def __init__(self, seconds: float) -> None:
        require_posix("the option isolate")
        self.seconds, self._slowest = seconds, 0.0

    def be_impatient(self) -> None:
        self.seconds = min(self.seconds, max(_PATIENCE * self._slowest, _LEAST_SECONDS))

    def run(self, calls: Callable[[], Iterator[Outcome]]) -> list[Outcome]:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        with warnings.catch_warnings():  # Python warns of fork beside any other thread
            warnings.simplefilter("ignore")
            child = os.fork()
        if child == 0:
            _answer(calls, theirs)
        theirs.close()
        outcomes: list[Outcome] = []
        try:
            finished = self._collect(ours, outcomes)
        finally:
            ours.close()
            os.kill(child, signal.SIGKILL)  # harmless if it has ended
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if not finished:
            outcomes.append(Outcome(problem=f"it crashed, with {ending(status)}"))
        return outcomes

    def _collect(self, pipe: Connection, outcomes: list[Outcome]) -> bool:
        """Add each call's outcome. Return false if the child died first."""
        while True:
            began = time.perf_counter()
            if not pipe.poll(self.seconds):
                problem = f"it hung: no result after {self.seconds:.1f} s"
                outcomes.append(Outcome(problem=problem, timed_out=True))
                return True
            try:
                outcome: Outcome | None = pipe.recv()
            except (EOFError, OSError):
                return False
            if outcome is None:
                return True
            self._slowest = max(self._slowest, time.perf_counter() - began)
            outcomes.append(outcome)


def _answer(calls: Callable[[], Iterator[Outcome]], pipe: Connection) -> None:
    """Run in the child, which must never return into its parent's code."""
    status = 1
    try:
        faulthandler.disable()  # or every crash while shrinking prints a traceback
        for outcome in calls():
            if outcome.mistake is not None:  # whose attributes may not be pickled
                outcome.mistake = _plain_copy(outcome.mistake)
            pipe.send(outcome)
        pipe.send(None)
        status = 0
    finally:
        os._exit(status)


def _plain_copy(error: Exception) -> Exception:
    built_in = next(c for c in type(error).__mro__ if c.__module__ == "builtins")
    copy: Exception = built_in(str(error))
    copy.__notes__ = error.__notes__
    return copy
