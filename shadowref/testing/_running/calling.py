"""Calling an implementation, and bringing back what happened."""

import re
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.records import flattened
from shadowref.casekit.specs import Arguments
from shadowref.testing._outcomes import Unsupported, UsageError
from shadowref.testing._running.buffers import poison, writable
from shadowref.testing._running.converting import Operand, on_host, operand_class

#: The fewest marker bytes on each side of an input, and of an output.
_INPUT_MARGIN, _OUTPUT_MARGIN = 256, 4096
_LONGEST_MESSAGE = 300
#: How PyTorch, CuPy, JAX and C++ say it.
_OUT_OF_MEMORY = re.compile(
    "OutOfMemory|out of memory|(can't|cannot) allocate memory|bad_alloc", re.IGNORECASE
)
_WRONG_CALL = re.compile(
    r"(unexpected|invalid) keyword argument|got multiple values for"
    r"|no keyword arguments|missing \d+ required|takes .* positional arguments? but"
)


class Crash(Exception):
    """A call ended with no result. The message is the whole description."""

    def __init__(self, problem: str, *, timed_out: bool = False) -> None:
        super().__init__(problem)
        self.timed_out = timed_out


class Mistake(BaseException):
    """Carries an error that no input is to blame for out of the search."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


@contextmanager
def mistakes_as_they_are() -> Iterator[None]:
    """Raise the user's own error in place of a ``Mistake``."""
    __tracebackhide__ = True
    try:
        yield
    except Mistake as mistake:
        raise mistake.error from None


class Request(NamedTuple):
    """One call to make."""

    arguments: Arguments
    #: The right results, and whether the kernel gives them as a tuple.
    expected: Sequence[Array]
    is_tuple: bool


@dataclass
class Outcome:
    """What one call did."""

    results: list[Array] | None = None
    #: What went wrong, other than the results' own shapes, dtypes or values.
    problem: str | None = None
    #: The reason that the implementation gave for declining.
    declined: str | None = None
    timed_out: bool = False
    is_out_of_memory: bool = False
    #: An error in the implementation's text, such as a misspelt name.
    mistake: Exception | None = None


class Caller:
    """Calls ``impl`` with the arguments that it names."""

    def __init__(
        self,
        impl: Callable[..., Any],
        names: Collection[str],
        convert: Any,
        inplace: Any,
    ) -> None:
        self.impl, self.names = impl, names
        self.inplace = _operand_names(inplace, names)
        self.has_out = "out" in names and not self.inplace
        if convert == "jax" and (self.has_out or self.inplace):
            raise TypeError("JAX's arrays cannot be written: return the result instead")
        self._input = operand_class(convert)
        self._output = Operand if callable(convert) else self._input

    def __call__(
        self, requests: Sequence[Request], out_layout: str
    ) -> Iterator[Outcome]:
        """Make each call on the same buffers, until one goes wrong."""
        held: dict[str | int, Operand] = {}
        for request in requests:
            with np.errstate(all="ignore"):  # the inputs overflow on purpose
                outcome = self._call(held, request, out_layout)
            yield outcome
            if outcome.results is None or outcome.problem:
                return

    def _call(
        self, held: dict[str | int, Operand], request: Request, out_layout: str
    ) -> Outcome:
        given = {
            k: v for k, v in flattened(request.arguments).items() if k in self.names
        }
        inputs = {
            name: self._held(held, name, value)
            for name, value in given.items()
            if isinstance(value, np.ndarray)
        }
        written = {name: inputs[name] for name in self.inplace}
        outs = [
            self._held(held, place, poison(expected, out_layout))
            for place, expected in enumerate(request.expected if self.has_out else ())
        ]
        try:
            given |= {name: operand.sent() for name, operand in inputs.items()}
            if outs:
                sent = tuple(out.sent() for out in outs)
                given["out"] = sent if request.is_tuple else sent[0]
            returned = self.impl(**given)
            for operand in held.values():
                operand.fetch()
            results = [x.buffer.elements() for x in outs or written.values()]
            results = results or _returned(returned, request)
        except Unsupported as error:
            return Outcome(declined=str(error))
        except UsageError:
            raise
        except Crash as error:
            return Outcome(problem=str(error), timed_out=error.timed_out)
        except (Exception, SystemExit) as error:
            return _raised(error)
        return Outcome(
            results, _damage(inputs, [*written.items(), *(("out", x) for x in outs)])
        )

    def _held(
        self, held: dict[str | int, Operand], key: str | int, array: Array
    ) -> Operand:
        """Put ``array`` in the buffer that ``key`` has had so far, or in a new one."""
        if key in held:
            held[key].buffer.fill(array)
        elif isinstance(key, int):
            held[key] = self._output(array, max(array.nbytes, _OUTPUT_MARGIN))
        elif key in self.inplace:
            held[key] = self._input(writable(array), max(array.nbytes, _OUTPUT_MARGIN))
        else:
            held[key] = self._input(array, _INPUT_MARGIN)
            held[key].buffer.surround_with_non_finite()
        return held[key]


def _raised(error: Exception | SystemExit) -> Outcome:
    if isinstance(error, Exception) and _is_in_the_text(error):
        error.add_note(f"The implementation itself raised this: {described(error)}")
        return Outcome(mistake=error)
    words = f"{type(error).__name__}: {error}"
    is_memory = isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(words))
    return Outcome(problem=f"it raised {described(error)}", is_out_of_memory=is_memory)


def _is_in_the_text(error: Exception) -> bool:
    """Tell a misspelt name or keyword, which shrinking the input cannot clarify."""
    if isinstance(error, AttributeError):
        return isinstance(error.obj, ModuleType)
    if isinstance(error, TypeError):
        return bool(_WRONG_CALL.search(str(error)))
    is_unknown = isinstance(error, NameError | ImportError)
    return is_unknown and not isinstance(error, UnboundLocalError)


def _operand_names(inplace: Any, names: Collection[str]) -> tuple[str, ...]:
    several = isinstance(inplace, tuple | list)
    found = tuple(inplace) if several else () if inplace is None else (inplace,)
    if not all(isinstance(name, str) and name in names for name in found):
        raise TypeError(
            f"inplace={inplace!r} must name an operand that the implementation takes: "
            f"one of {', '.join(dict.fromkeys(names))}"
        )
    return found


def _returned(returned: Any, request: Request) -> list[Array]:
    if returned is None:
        raise Crash("it returned None")
    if not request.is_tuple:
        return [np.array(on_host(returned))]
    count = len(request.expected)
    if not isinstance(returned, tuple | list) or len(returned) != count:
        raise Crash(f"it did not return a tuple of {count} results")
    return [np.array(on_host(result)) for result in returned]


def _damage(
    inputs: dict[str, Operand], outputs: list[tuple[str, Operand]]
) -> str | None:
    """Describe a write to memory that the kernel should have left alone."""
    for name, operand in outputs:
        if where := operand.buffer.overrun():
            return f"it wrote outside {name}, {where}"
    for name, operand in inputs.items():
        if (name, operand) not in outputs and operand.buffer.changed():
            return f"it changed its input {name}"
    return None


def described(error: BaseException) -> str:
    """Say in one line what was raised, and where."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = " ".join(str(error).split())[:_LONGEST_MESSAGE]
    where = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(error).__name__}{': ' * bool(message)}{message} ({where})"
