"""Specs, which draw a function's arguments, and the cases that they give."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.drawing.common import Configuration
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.core import Exp, Tensor

Arguments: TypeAlias = dict[str, Any]
DrawFunction: TypeAlias = Callable[[Drawer], Arguments]
#: For each operand, the name of each axis, or ``None``.
AxisNames: TypeAlias = Mapping[str, tuple[str | None, ...]]
#: A cause of failure, and a function that builds what such a kernel would compute.
Convention: TypeAlias = tuple[str, Callable[[], Exp]]

#: Every built-in spec by name. Importing an expression's ``cases.py`` adds its own.
SPECS: dict[str, "Spec"] = {}


@dataclass(frozen=True, eq=False)
class Spec:
    """How to call one function. It holds all that the checker knows about it."""

    name: str
    #: Builds the expression from keyword arguments. Its signature has the defaults.
    build: Callable[..., Any]
    draw: DrawFunction
    #: The arguments that hold data. The others can be drawn to fit the first.
    operands: tuple[str, ...] = ()
    #: Pins that shape an operand and are no argument. Users get their defaults, unless
    #: they pin one to a value or to "any".
    settings: tuple[str, ...] = ()
    #: What a starter pins ``dtype`` to.
    usual_dtype: str = "float32"
    #: Whether ``dims`` may set one of its extents to another, as in ``{"S": "T"}``.
    equates_extents: bool = False
    #: Each yields other readings of a case, which a wrong kernel may have followed.
    conventions: tuple[Callable[["Case"], Iterable[Convention]], ...] = ()
    #: The integers that shrinking makes smaller, with the least that each can be.
    least: Mapping[str, int] = field(default_factory=dict)
    #: Operands that are computed from the others, and so are never edited.
    derived: tuple[str, ...] = ()
    #: Arguments that go back to their defaults when an operand's shape changes.
    refitted: tuple[str, ...] = ()
    #: The extents that ``dims`` can set, and the axes that have them in one case.
    extents: tuple[str, ...] = ()
    axes: Callable[[Arguments], AxisNames] = lambda arguments: {}

    #: The configurations that real kernels have special code for.
    common: Sequence[Configuration] = ()
    #: The gradient at another spec's result, which is cut to fit as that shrinks.
    cotangent: str | None = None

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.build).parameters

    @cached_property
    def defaults(self) -> Arguments:
        """The arguments that have defaults, with those."""
        parameters = self.parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    @property
    def is_custom(self) -> bool:
        """Whether a user wrote this spec."""
        return not self.is_registered

    @property
    def is_registered(self) -> bool:
        """Whether its name alone finds it, as a file needs."""
        return SPECS.get(self.name) is self

    @property
    def function(self) -> Any:
        """The user's own function, if this spec is custom."""
        return getattr(self.build, "__wrapped__", None)

    def case(self, d: Drawer, pins: Arguments) -> "Case":
        """Draw one case, or raise ``Misfit`` if the pins allow none."""
        drawer = d.with_pins(pins)
        arguments = self.draw(drawer)
        if unknown := drawer.unused - {"dtype", "ndim", *self.parameters}:
            raise TypeError(f"{self.name} has no {' or '.join(sorted(unknown))} to pin")
        return Case(self, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # It holds functions that cannot be pickled, so it goes by its name.
        if not self.is_custom:
            return _built_in, (self.name,)
        is_local = "<" in getattr(self.function, "__qualname__", "")
        return custom_spec, (no_formula if is_local else self.function, self.name)


@dataclass(frozen=True, eq=False)
class Case:
    """One test case: the arguments of a call, defaults included, and its answer.

    Attributes
    ----------
    arguments : dict
        Maps each argument's name to its value. Operands are NumPy arrays.
    expression : Exp
        The right answer, not yet computed. For a function with several results it is
        a tuple of expressions.
    """

    __module__ = "shadowref.testing"  # so that unpickling one loads the specs

    spec: Spec
    arguments: Arguments

    @cached_property
    def expression(self) -> Any:
        return self.spec.build(**self.arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Case, (self.spec, self.arguments)

    def __repr__(self) -> str:
        lines = [f"{name}={_shown(value)}" for name, value in self.arguments.items()]
        return "\n".join([f"{self.spec.name} with", *lines])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # or Hypothesis lists the dataclass's fields


def results_of(case: Case) -> tuple[Exp, ...]:
    """Return a case's expressions as a tuple, even if there is one."""
    found = case.expression
    return found if isinstance(found, tuple) else (found,)


def arrays_of(case: Case) -> dict[str, np.ndarray[Any, Any]]:
    """Return the arguments that are arrays."""
    return {k: v for k, v in case.arguments.items() if isinstance(v, np.ndarray)}


def rebuilt(case: Case, **changes: Any) -> Any:
    """Return the expression of ``case`` with some arguments changed."""
    return case.spec.build(**case.arguments | changes)


def default_sizes(case: Case) -> Arguments:
    """Return the changes that let a rebuilt case work out its own output's size."""
    return {k: case.spec.defaults[k] for k in case.spec.refitted if k in case.arguments}


def last_axis_named(operand: str, name: str) -> Callable[[Arguments], AxisNames]:
    """Return ``Spec.axes`` for a function that names just one operand's last axis."""
    return lambda arguments: {operand: (*[None] * (arguments[operand].ndim - 1), name)}


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray) and not value.flags.carray:
        return f"{value!r}, strides {value.strides}, aligned {value.flags.aligned}"
    return repr(value)


def _built_in(name: str) -> Spec:
    return SPECS[name]


def spec(
    build: Callable[..., Any], *operands: str, name: str | None = None, **details: Any
) -> Callable[[DrawFunction], DrawFunction]:
    """Register, in a ``cases.py``, the function that draws arguments for ``build``.

    ``details`` are the optional fields of :class:`Spec`.
    """

    def register(draw: DrawFunction) -> DrawFunction:
        key = name or build.__name__
        SPECS[key] = Spec(key, build, draw, operands, **details)
        return draw

    return register


def no_formula(*_: Any, **__: Any) -> Exp:
    """Stand in for a custom spec whose function was left behind."""
    raise ValueError("a file holds a custom spec's results, but not the spec itself")


def custom_spec(function: Callable[..., Any], name: str) -> Spec:
    """Return the spec of a user's function, all of whose arguments must be pinned."""

    def build(**arguments: Any) -> Any:
        # As tensors, so that x + y in the function is lazy and gets an error bound.
        lazy = {
            k: Tensor(v) if isinstance(v, np.ndarray) else v
            for k, v in arguments.items()
        }
        result = function(**lazy)
        several = isinstance(result, tuple | list) and len(result) > 0
        if not all(isinstance(e, Exp) for e in (result if several else [result])):
            raise TypeError(f"the spec {name} returned {result!r}, not an expression")
        return tuple(result) if several else result

    def draw(d: Drawer) -> Arguments:
        return {key: d.pinned(key) for key in inspect.signature(function).parameters}

    vars(build)["__wrapped__"] = function  # which is where its signature comes from
    return Spec(name, build, draw)
