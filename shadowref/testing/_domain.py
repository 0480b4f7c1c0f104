"""From what a user names and pins to the strategy that draws their cases."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

import shadowref
from shadowref.core import DTypeError, Exp, ShapeError, Tensor
from shadowref.core.call import Call
from shadowref.expr.pooling_layer.info import PadStrideInfo
from shadowref.testing._bounded import Array
from shadowref.testing._drawer import FLOATS, Drawer, Misfit
from shadowref.testing._info import INFO_FIELDS
from shadowref.testing._options import Options
from shadowref.testing._specs import Arguments, Case, Spec, specs

SpecLike: TypeAlias = str | Callable[..., Any]

_OPTIONS = [field.name for field in dataclasses.fields(Options)]

#: Now and then a case is this large, to overflow what a kernel keeps in 8 or 16 bits.
#: If all were, checking a kernel written as Python loops would take minutes.
_LARGE: Arguments = {"max_size": 50_000, "max_work": 400_000}

#: The check that is drawing, so that a pin made by ``arrays`` follows its options.
_drawing: ContextVar[tuple[Options, Arguments]] = ContextVar("drawing")


def find_spec(spec: SpecLike) -> Spec:
    """Return the spec that a name or a function stands for."""
    name = spec if isinstance(spec, str) else getattr(spec, "__name__", "")
    if isinstance(spec, str) or getattr(shadowref, name, None) is spec:
        if name not in specs():
            close = difflib.get_close_matches(name, specs(), 4, 0.4) or sorted(specs())
            raise ValueError(f"there is no spec {name!r}. Try {', '.join(close)}.")
        return specs()[name]
    if not callable(spec):
        raise TypeError(f"spec={spec!r} is neither a function's name nor a function")
    return _custom_spec(spec, name or "spec")


def _custom_spec(function: Callable[..., Any], name: str) -> Spec:
    def build(**arguments: Any) -> Exp:
        # As tensors, so that x + y in the function is lazy and gets an error bound.
        lazy = {
            k: Tensor(v) if isinstance(v, np.ndarray) else v
            for k, v in arguments.items()
        }
        result = function(**lazy)
        if not isinstance(result, Exp):
            raise TypeError(f"the spec {name} returned {result!r}, not an expression")
        return result

    def draw(d: Drawer) -> Arguments:
        return {key: d.pinned(key) for key in inspect.signature(function).parameters}

    vars(build)["__wrapped__"] = function  # which is where its signature comes from
    return Spec(name, build, draw, ())


def is_custom(spec: Spec) -> bool:
    """Tell whether a user wrote this spec."""
    return specs().get(spec.name) is not spec


def optional_arguments(spec: Spec) -> Arguments:
    """Return the arguments that have defaults, with those."""
    parameters = spec.parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def public_parameters(spec: Spec) -> dict[str, inspect.Parameter]:
    """Leave out what a spec can draw, but its function does not take, like a scale."""
    function = None if is_custom(spec) else getattr(shadowref, spec.name, None)
    public = inspect.signature(function or spec.build).parameters
    if any(p.kind is p.VAR_POSITIONAL for p in public.values()):
        return dict(spec.parameters)
    return dict(public)


class Domain:
    """The cases of one spec that some options and pins allow."""

    def __init__(self, spec: SpecLike, options_and_pins: Arguments) -> None:
        self.spec, self.pins = find_spec(spec), dict(options_and_pins)
        options = self.take(*_OPTIONS)
        self.options, self._large = Options(**options), Options(**_LARGE | options)
        self.where = self.take("where").get("where")
        #: The pins that the user gave, and not those added to keep a default.
        self.given = set(self.pins)
        for name in self.spec.settings:
            if isinstance(self.pins.setdefault(name, None), str):  # "any"
                del self.pins[name]
        #: Why the last case was turned down.
        self.obstacle = "none could be drawn"
        self._shown = public_parameters(self.spec).keys() | self.given
        self._needed: Collection[str] = ()

    def take(self, *names: str) -> Arguments:
        """Remove options from among the pins. A spec's own argument stays a pin."""
        found = [n for n in names if n in self.pins and n not in self.spec.parameters]
        return {name: self.pins.pop(name) for name in found}

    def vary_only(self, names: Collection[str]) -> None:
        """Hold each optional argument that is not in ``names`` at its default."""
        defaults = optional_arguments(self.spec)
        if "info" in self.spec.parameters and "info" not in {*names, *self.pins}:
            steps = (
                vars(PadStrideInfo())
                if "pad_stride_info" in {*names, *self.pins}
                else ()
            )
            defaults |= {k: v for k, v in INFO_FIELDS.items() if k not in steps}
        self.pins = {k: v for k, v in defaults.items() if k not in names} | self.pins
        self._shown |= set(names)

    def need(self, names: Collection[str]) -> None:
        """Draw only cases in which the arguments ``names`` have a value."""
        self._needed = names

    def strategy(self) -> st.SearchStrategy[Case]:
        """Check the pins, and return the strategy."""
        custom = is_custom(self.spec)
        defaults = optional_arguments(self.spec) if custom else self._hidden_defaults()
        pins = defaults | self.pins
        self._check_names(pins)

        @st.composite
        def drawn(draw: st.DrawFn) -> Case:
            return self._draw(draw, pins)

        return drawn()

    def _check_names(self, pins: Arguments) -> None:
        known = {*self.spec.parameters, *self.spec.settings, "dtype", "ndim"}
        if "info" in known and not is_custom(self.spec):
            known |= {*INFO_FIELDS, "pad_stride_info"}
        if unknown := sorted(pins.keys() - known):
            raise TypeError(
                f"{', '.join(unknown)} is neither an option nor an argument of "
                f"{self.spec.name}, which can pin {', '.join(sorted(known))}"
            )
        if is_custom(self.spec) and (
            missing := self.spec.parameters.keys() - pins.keys()
        ):
            raise TypeError(
                f"every argument of the spec {self.spec.name} needs a pin, such as "
                f"{min(missing)}=testing.arrays(shape=(3, 4), dtype='float32')"
            )

    def _draw(self, draw: st.DrawFn, pins: Arguments) -> Case:
        shared: Arguments = {
            name: pins[name] for name in ("dtype", "ndim") if name in pins
        }
        token = _drawing.set((self.options, shared))
        try:
            drawer = Drawer(draw, self.options)
            if drawer.chance(0.05):
                drawer.options, drawer.long_axis_counts = self._large, (2,)
            case = self._case(drawer, pins)
            _ = case.expression  # pins may contradict each other
        except (Misfit, ShapeError, DTypeError) as error:
            self.obstacle = f"the pins allow no case: {error}"
            reject()
        finally:
            _drawing.reset(token)
        if not self.allows(case):
            reject()
        return case

    def redrawn(self, case: Case, changes: Arguments, free: Collection[str]) -> Case:
        """Change some arguments, and fit the simplest values to the ``free`` ones.

        Defaults follow, and so do operands that are computed from others.
        """
        held = {k: v for k, v in self.pins.items() if k not in self.given or v is None}
        held |= self._hidden_defaults()
        loose = {*free, "data_pooled"} - self.given
        pins = {k: v for k, v in case.arguments.items() if k not in loose}
        first_choice: Any = lambda strategy: 0  # noqa: E731
        drawer = Drawer(first_choice, self.options)
        return self._case(drawer, pins | held | changes)

    def _hidden_defaults(self) -> Arguments:
        """Return what the spec can draw, but the user neither names nor pins."""
        defaults = optional_arguments(self.spec)
        return {k: v for k, v in defaults.items() if k not in self._shown}

    def _case(self, drawer: Drawer, pins: Arguments) -> Case:
        """Draw a case, and leave its hidden arguments out."""
        hidden = self.spec.parameters.keys() - self._shown
        drawn = self.spec.case(drawer, pins).arguments
        return Case(self.spec, {k: v for k, v in drawn.items() if k not in hidden})

    def allows(self, case: Case) -> bool:
        """Tell whether a valid case is one that the user wants."""
        for name in self._needed:
            if case.arguments.get(name) is None and not is_custom(self.spec):
                self.obstacle = f"no case has a value for {name}"
                return False
        if self.where is not None and not self.where(case):
            self.obstacle = "`where` turned every case down"
            return False
        return True


def cases(spec: SpecLike, /, **pins: Any) -> st.SearchStrategy[Case]:
    """Return the Hypothesis strategy behind :func:`check`, for tests of your own.

    Parameters
    ----------
    spec : str or callable
    **pins
        Pins, and the options that narrow the domain, as for :func:`check`.

    Returns
    -------
    strategy of Case
        Each has ``.arguments``, a dict, and ``.expression``, the lazy right answer.
    """
    return Domain(spec, pins).strategy()


def arrays(shape: Any = None, dtype: Any = None) -> st.SearchStrategy[Array]:
    """Return the strategy for one operand, to pin it with.

    Each array has one character: all negative, few distinct values, all distinct,
    tiny, huge, or special. Inside a check it follows ``values`` and ``layout``.

    Parameters
    ----------
    shape : int, tuple of int or strategy, optional
    dtype : dtype or strategy, optional
        By default the check's ``dtype`` pin, or else any float.
    """

    @st.composite
    def drawn(draw: st.DrawFn) -> Array:
        options, shared = _drawing.get((Options(), {}))
        own = {"shape": shape} | ({} if dtype is None else {"dtype": dtype})
        d = Drawer(draw, options).with_pins(shared | own)
        extents = d.shape(d.rank()) if shape is None else d.pinned("shape")
        element = d.dtype(FLOATS) if d.pinned("dtype") is None else d.dtype()
        return d.array(Call("arrays").shape("shape", extents), element)

    return drawn()
