"""``Symbol``: a number whose value is given only when a program runs.

``compile`` hands its function a symbol in place of each float. Arithmetic on symbols
is written on a ``Tape``, which later calls run again on their own floats.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

#: What is recording the function that ``compile`` is calling now, or ``None``.
recorder: ContextVar[Any] = ContextVar("recorder", default=None)


def reading_error(what: str) -> TypeError:
    """Return the error for a value that is asked for too early."""
    return TypeError(
        f"cannot read {what} while compile records a function: nothing is computed "
        "until the function has returned. Return the value, choose with op.where, or "
        "pass an int or a bool, for each value of which it records anew."
    )


def refuse_reading_while_recording() -> None:
    """Stop ``e.numpy()`` from freezing one call's values into a recording."""
    if recorder.get() is not None:
        raise reading_error("a tensor's elements")


class Tape:
    """The arithmetic that was done on some floats, and what was assumed of them."""

    def __init__(self) -> None:
        #: The inputs come first, then constants and results in the order made.
        self._values: list[Any] = []
        self._steps: list[tuple[int, Callable[..., Any], list[int]]] = []
        #: For the place of each test, the outcome on which the recording relies.
        self._guards: dict[int, bool] = {}

    def symbol(self, value: Any) -> Symbol:
        """Give ``value`` the next place."""
        self._values.append(value)
        return Symbol(len(self._values) - 1, value, self)

    def place_of(self, number: Any) -> int:
        """Return where a symbol of this tape is, or put a constant on it."""
        if not isinstance(number, Symbol):
            return self.symbol(number)._place
        if number._tape is not self:
            raise TypeError("a float of an earlier recording was kept, and used again")
        return number._place

    def apply(self, function: Callable[..., Any], numbers: Sequence[Any]) -> Symbol:
        """Call ``function`` now, and again in each replay."""
        value = function(*map(value_of, numbers))
        places = [self.place_of(number) for number in numbers]
        result = self.symbol(value)
        self._steps.append((result._place, function, places))
        return result

    def guard(self, test: Callable[..., Any], numbers: Sequence[Any]) -> bool:
        """Return the outcome of ``test``, and accept only replays that share it."""
        outcome = self.apply(test, numbers)
        self._guards[outcome._place] = bool(outcome._value)
        return self._guards[outcome._place]

    def recorded(self) -> list[Any]:
        """Return every place's value in the call that was recorded."""
        return self._values

    def replayed(self, inputs: list[Any]) -> list[Any] | None:
        """Return every place's value for these inputs, or ``None`` if a guard fails."""
        values = inputs + self._values[len(inputs) :]
        for place, function, places in self._steps:
            values[place] = value = function(*[values[i] for i in places])
            if place in self._guards and self._guards[place] != value:
                return None
        return values


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def forward(self: Symbol, other: Any) -> Any:
        return self._with(function, self, other)

    def reflected(self: Symbol, other: Any) -> Any:
        return self._with(function, other, self)

    return forward, reflected


class Symbol:
    """Stands for a number. ``_value`` is one example of it, for checking types.

    With no tape it is a program's number, and ``_place`` says which.
    """

    __slots__ = ("_place", "_tape", "_value")

    def __init__(self, place: int, value: Any, tape: Tape | None = None) -> None:
        self._place, self._value, self._tape = place, value, tape

    def _with(self, function: Callable[..., Any], *numbers: Any) -> Any:
        if self._tape is None or not all(isinstance(x, _NUMBERS) for x in numbers):
            return NotImplemented  # so an expression gets its turn
        return self._tape.apply(function, numbers)

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)

    def __neg__(self) -> Any:
        return self._with(operator.neg, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self._with(abs, self)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        # NumPy hands its own scalars over as arrays with no axes.
        inputs = tuple(x[()] if type(x) is np.ndarray else x for x in inputs)
        is_plain = method == "__call__" and not options
        if is_plain and (result := self._with(ufunc, *inputs)) is not NotImplemented:
            return result
        if any(hasattr(x, "_operands") for x in inputs):
            return NotImplemented
        raise TypeError(
            f"NumPy cannot take the {ufunc.__name__} of an array and a float argument "
            "while compile records a function. Wrap the array in sr.Tensor."
        )

    def _read(self, *_: Any, **__: Any) -> NoReturn:
        raise reading_error("the value of a float argument")

    def _compare(self, other: Any) -> Any:
        return self._read() if isinstance(other, _NUMBERS) else NotImplemented

    __bool__ = __float__ = __int__ = __round__ = __array__ = _read
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _compare
    __hash__ = _read

    def __format__(self, spec: str) -> str:
        return self._read() if self._tape else format(self._value, spec)

    def __repr__(self) -> str:
        if self._tape is None:
            return str(self._value)
        return f"<a float argument, now {self._value}>"


_NUMBERS = (Symbol, int, float, np.generic)


def value_of(number: Any) -> Any:
    """Return a number itself, or a symbol's example."""
    return number._value if type(number) is Symbol else number


def holds(test: Callable[..., Any], *numbers: Any) -> bool:
    """Call ``test``. If a symbol is among ``numbers``, its replays are tested too."""
    for number in numbers:
        if type(number) is Symbol and number._tape is not None:
            return number._tape.guard(test, numbers)
    return bool(test(*map(value_of, numbers)))


def fixed(number: Any) -> Any:
    """Return a symbol's value, at the price of a new recording for each other one."""
    value = value_of(number)
    assert value is number or number._tape, "a program must not depend on its numbers"
    holds(lambda other: repr(other) == repr(value), number)
    return value
