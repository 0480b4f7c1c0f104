"""Stand-ins for float arguments, so that one recording serves any of their values.

Arithmetic on a stand-in is done at once, and also written on a *tape*, which each
replay runs on its own floats. Anything that gives no float, such as a comparison, is a
*test*: a replay is right only if it comes out the same.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shadowref.compiling.guards import same
from shadowref.core import trees
from shadowref.core.dtypes import BFLOAT16
from shadowref.core.recording import recorder
from shadowref.core.symbols import Symbol, fixed, value_of

_FLOATS = float, np.floating, BFLOAT16.type
_NUMBERS = int, float, np.generic
#: What is the same for every value of one type.
_OF_THE_TYPE = {"dtype", "ndim", "shape", "size", "itemsize"}


class Tape:
    """The arithmetic that was done on some floats, and the tests of them."""

    def __init__(self, inputs: list[Any]) -> None:
        #: The inputs come first, then constants and results in the order made.
        self.values = list(inputs)
        self.inputs = [Traced(place, x, self) for place, x in enumerate(inputs)]
        #: Each is the place of a result, a function, its arguments' places, and
        #: whether it is a test.
        self.steps: list[tuple[int, Callable[..., Any], tuple[int, ...], bool]] = []
        self._places: dict[tuple[Any, ...], int] = {}

    def place_of(self, value: Any) -> int:
        """Return where a stand-in of this tape is, or put a constant on it."""
        if type(value) is Traced and value._tape is self:
            return value._place
        value = value_of(value)
        key = type(value), repr(value)
        if key not in self._places:
            self._places[key] = len(self.values)
            self.values.append(value)
        return self._places[key]

    def apply(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Call ``function`` now, and again in each replay."""
        watching = recorder.get()
        if watching is None or watching.tape is not self:
            return function(*map(value_of, arguments))
        try:
            value = function(*map(value_of, arguments))
        except Exception:
            watching.doubt("arithmetic on a float argument raised an error")
            raise
        places, is_test = tuple(map(self.place_of, arguments)), not _is_float(value)
        if (function, places) not in self._places:  # one rate may serve many weights
            self._places[function, places] = len(self.values)
            self.steps.append((len(self.values), function, places, is_test))
            self.values.append(value)
        return value if is_test else Traced(self._places[function, places], value, self)

    def needs_exact_values(self) -> bool:
        """Tell whether some float has been read in a way that cannot be followed."""
        return any(function is _boxed for _, function, _, _ in self.steps)

    def replayed(self, inputs: list[Any]) -> list[Any] | None:
        """Return every place's value for these inputs, or ``None`` if a test fails."""
        recorded = self.values
        values = inputs + recorded[len(inputs) :]
        try:
            for place, function, places, is_test in self.steps:
                values[place] = value = function(*[values[i] for i in places])
                if type(value) is not type(recorded[place]):
                    return None
                if is_test and not same(value, recorded[place]):
                    return None
        except Exception:  # the function will raise it, at the right moment
            return None
        return values


def _is_float(value: Any) -> bool:
    return isinstance(value, _FLOATS)


def _boxed(value: Any) -> tuple[Any]:
    """Give a result that is no float, and so makes a test of the exact value."""
    return (value,)


def _method(name: str, value: Any, *arguments: Any) -> Any:
    return getattr(value, name)(*arguments)


def _binary(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def forward(self: Traced, other: Any) -> Any:
        return self._with(function, self, other)

    def reflected(self: Traced, other: Any) -> Any:
        return self._with(function, other, self)

    return forward, reflected


def _unary(function: Callable[..., Any]) -> Any:
    return lambda self, *options: self._applied(function, (self, *options))


def _on_the_value(function: Callable[..., Any]) -> Any:
    return lambda self, *args, **kwargs: function(self._fixed(), *args, **kwargs)


class Traced(Symbol):
    """Acts as the float ``_value``, even to ``isinstance``."""

    __slots__ = ("_tape",)

    def __init__(self, place: int, value: Any, tape: Tape) -> None:
        super().__init__(place, value)
        self._tape = tape

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def _applied(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        return self._tape.apply(function, arguments)

    def _as(self, scalar_type: type) -> Any:
        return self._applied(scalar_type, [self])

    def _fixed(self) -> Any:
        return self._applied(_boxed, [self])[0]

    def _with(self, function: Callable[..., Any], *numbers: Any) -> Any:
        if not all(isinstance(x, (*_NUMBERS, complex)) for x in numbers):
            return NotImplemented  # so an expression gets its turn
        return self._applied(function, numbers)

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __divmod__, __rdivmod__ = _binary(divmod)
    __pow__, __rpow__ = _binary(operator.pow)
    __lt__, __gt__ = _binary(operator.lt)
    __le__, __ge__ = _binary(operator.le)
    __eq__, __ne__ = _binary(operator.eq)[0], _binary(operator.ne)[0]
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    __bool__, __int__, __round__ = _unary(bool), _unary(int), _unary(round)
    __floor__, __ceil__ = _unary(math.floor), _unary(math.ceil)
    __trunc__ = _unary(math.trunc)
    __float__, __hash__ = _on_the_value(float), _on_the_value(hash)
    __repr__, __str__ = _on_the_value(repr), _on_the_value(str)
    __format__, __array__ = _on_the_value(format), _on_the_value(np.array)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self._value), (self._fixed(),)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        if any(hasattr(x, "_operands") for x in inputs):
            return NotImplemented  # so the expression gets its turn
        # NumPy hands its own scalars over as arrays with no axes.
        scalars = [x[()] if type(x) is np.ndarray else x for x in inputs]
        is_plain = method == "__call__" and not options
        if is_plain and (result := self._with(ufunc, *scalars)) is not NotImplemented:
            return result
        values = [x._fixed() if type(x) is Traced else x for x in inputs]
        return getattr(ufunc, method)(*values, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = trees.replaced(fixed, (args, kwargs))
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._value, name)
        if name == "item":
            return lambda: self._applied(_method, [name, self])
        return found if name in _OF_THE_TYPE else getattr(self._fixed(), name)
