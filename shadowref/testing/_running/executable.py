"""``Executable``: a kernel in a program of its own, which is called through pipes."""

import contextlib
import io
import os
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from shadowref.core.processes import ending
from shadowref.testing._outcomes import Unsupported, UsageError
from shadowref.testing._running import protocol
from shadowref.testing._running.calling import Crash
from shadowref.testing._running.isolation import DEFAULT_SECONDS, require_posix
from shadowref.testing._running.pipes import TimedPipe

#: A program may have a GPU to wake before it asks for its first case.
_START_SECONDS = 30
#: How much of what it printed last goes into a message.
_OUTPUT_SHOWN = 200


class Executable:
    """A program that stands in for ``impl``. It is written with ``shadowref.h``.

    It is started once, and again after a crash or a hang, which count as failures. It
    gets every argument that is not keyword-only, those that are pinned or listed in
    the option ``vary``, and ``out``.

    Parameters
    ----------
    command : path-like or list of str
        The program, or the program and its arguments.
    timeout : float
        The seconds to wait for each result.
    """

    def __init__(
        self,
        command: str | os.PathLike[str] | Sequence[str],
        timeout: float = DEFAULT_SECONDS,
    ) -> None:
        require_posix("Executable")
        words = [command] if isinstance(command, str | os.PathLike) else command
        self._command, self._timeout = [os.fspath(word) for word in words], timeout
        if not self._command or not timeout > 0:
            raise ValueError(
                f"Executable needs a program and a positive timeout, not {self!r}"
            )
        if Path(self._command[0]).is_file() and os.sep not in self._command[0]:
            self._command[0] = os.path.join(os.curdir, self._command[0])
        self.__name__ = Path(self._command[0]).name
        self._process: _Process | None = _Process(self._command)

    def __repr__(self) -> str:
        return f"testing.Executable({self._command!r}, {self._timeout!r})"

    def __call__(self, **arguments: Any) -> None:
        """Run one case. The program's writes show in the arrays."""
        items = protocol.items(arguments)
        process = self._process or _Process(self._command)
        self._process = None  # unless it answers properly
        with process.answering(self._timeout):
            protocol.send(process.stdin, items)
            word, text = protocol.receive(process.stdout, items)
        if word == "error":  # after which it ends
            process.close()
            raise UsageError(f"{self.__name__}: {text}")
        self._process = process
        if word == "unsupported":
            raise Unsupported(text)

    def close(self) -> None:
        """End the program. That also happens when this object is collected."""
        if self._process:
            self._process.close()
        self._process = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Process:
    """One life of the program."""

    def __init__(self, command: list[str]) -> None:
        with contextlib.ExitStack() as stack:
            self._output = stack.enter_context(tempfile.TemporaryFile())
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            # In a session of its own, so that a wrapper script's children end with it.
            self._child = subprocess.Popen(
                command, stderr=self._output, start_new_session=True, **pipes
            )
            stack.callback(_end, self._child)
            self.close = weakref.finalize(self, stack.pop_all().close)
        assert self._child.stdin
        assert self._child.stdout
        self._pipes = TimedPipe(self._child.stdin), TimedPipe(self._child.stdout)
        self.stdin: Any = self._pipes[0]
        self.stdout = io.BufferedReader(self._pipes[1])
        try:
            with self.answering(_START_SECONDS):
                protocol.await_greeting(self.stdout)
        except Crash as error:
            raise UsageError(
                f"{command[0]} never asked for a case: {error}. It must call "
                "sr_next_case(), from the header that `shadowref header` prints."
            ) from None

    @contextlib.contextmanager
    def answering(self, seconds: float) -> Iterator[None]:
        """Turn a broken pipe, or none in time, into a ``Crash``."""
        deadline = time.monotonic() + seconds
        for pipe in self._pipes:
            pipe.deadline = deadline
        try:
            try:
                yield
            except (EOFError, BrokenPipeError):
                status = self._child.wait(max(deadline - time.monotonic(), 0))
                raise Crash(
                    f"it crashed, with {ending(status)}{self._last_words()}"
                ) from None
        except (TimeoutError, subprocess.TimeoutExpired):
            problem = f"it hung: no result after {seconds:.1f} s{self._last_words()}"
            self.close()
            raise Crash(problem, timed_out=True) from None
        except BaseException:
            self.close()
            raise

    def _last_words(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        tail = os.pread(
            self._output.fileno(), _OUTPUT_SHOWN, max(size - _OUTPUT_SHOWN, 0)
        )
        text = " ".join(tail.decode(errors="replace").split())
        return f", after printing {text!r}" if text else ""


def _kill(child: subprocess.Popen[bytes]) -> None:
    """End its whole session. ``timeout``, for one, starts a new group in there."""
    if child.returncode is not None:  # its number may be another's by now
        return
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(int(entry.name)) == child.pid:
                os.kill(int(entry.name), signal.SIGKILL)


def _end(child: subprocess.Popen[bytes]) -> None:
    _kill(child)
    with contextlib.suppress(BrokenPipeError), child:  # closes the pipes, and waits
        pass
