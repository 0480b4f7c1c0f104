"""From what a user names and pins to the strategy that draws their cases."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st

from shadowref.casekit import records
from shadowref.casekit.drawing.arrays import CURRENT, Shaped
from shadowref.casekit.drawing.common import Configuration, is_extent
from shadowref.casekit.drawing.drawer import Drawer, Misfit
from shadowref.casekit.drawing.options import USUAL_EXTENT, Options, one_of
from shadowref.casekit.drawing.scenario import Scenario
from shadowref.casekit.drawing.shapes import draw_dims
from shadowref.casekit.specs import Arguments, AxisNames, Case, results_of
from shadowref.core import Call, DTypeError, ShapeError
from shadowref.core.dtypes import NAMES, any_dtype
from shadowref.core.graph import postorder
from shadowref.testing._domain import common
from shadowref.testing._domain.extents import draw_extents, shapes_in
from shadowref.testing._domain.recording import (
    Recording,
    changed_operands,
    same_buffers,
)
from shadowref.testing._domain.registry import SpecLike, find_spec, public_parameters
from shadowref.testing._domain.sizes import MOST_ELEMENTS, Sizes

_OPTIONS = [field.name for field in dataclasses.fields(Options)]
#: The pins that are no argument, but apply to every operand.
_SHARED = ("dtype", "ndim")
_COMMON_DTYPE: Arguments = {"dtype": "float32"}
_INVALID = Misfit, ShapeError, DTypeError


@dataclass(frozen=True)
class Drawn:
    """A case, and how it came about."""

    case: Case
    #: Gives the same call with other contents, if there is one.
    refilled: Callable[[], Case | None]
    #: The extent of a very long axis that the user never asked for, or 0.
    beyond: int


class Domain:
    """The cases of one spec that some options and pins allow."""

    def __init__(self, spec: SpecLike, options_and_pins: Arguments) -> None:
        self.spec, self.pins = find_spec(spec), dict(options_and_pins)
        self._sizes = Sizes(self.take(*_OPTIONS))
        self.options = self._sizes.usual
        self.where = function_option("where", self.take("where").get("where"))
        self._check_shared_pins()
        #: The pins that the user gave, and not those added to keep a default.
        self.given = set(self.pins)
        for name in self.spec.settings:
            pin = self.pins.setdefault(name, None)
            if isinstance(pin, str) and pin not in NAMES:  # which are dtypes
                one_of(name, pin, "any")
                del self.pins[name]
        #: Why the last case was turned down.
        self.obstacle = "none could be drawn"
        self._shown = public_parameters(self.spec).keys() | self.given
        self._demands: list[tuple[Callable[[Case], Any], str]] = []
        for name, other in self.options.dims.items():
            if isinstance(other, str):
                self._equate(name, other)

    def take(self, *names: str) -> Arguments:
        """Remove options from among the pins. A spec's own argument stays a pin."""
        found = [n for n in names if n in self.pins and n not in self.spec.parameters]
        return {name: self.pins.pop(name) for name in found}

    def take_vary(self) -> list[str]:
        """Return the arguments that the option ``vary`` lists, and draw them too."""
        vary = self.take("vary").get("vary", ())
        names = [vary] if isinstance(vary, str) else list(vary)
        if unknown := set(names) - self.spec.parameters.keys():
            raise TypeError(f"vary: {self.spec.name} has no argument {min(unknown)}")
        self._shown |= set(names)
        return names

    def vary_only(self, names: Collection[str]) -> None:
        """Hold each optional argument that is not in ``names`` at its default."""
        defaults, taken = dict(self.spec.defaults), {*names, *self.pins}
        for name in self._records():
            if name not in taken:
                defaults |= records.leaves(records.RECORDS[name], leaving_out=taken)
        self.pins = {k: v for k, v in defaults.items() if k not in names} | self.pins
        self._shown |= set(names)

    def demand(self, test: Callable[[Case], Any], otherwise: str) -> None:
        """Draw only the cases that pass ``test``."""
        self._demands.append((test, otherwise))

    def allows(self, case: Case) -> bool:
        """Tell whether a valid case is one that the user wants."""
        own = [(self.where, "`where` turned every case down")] if self.where else []
        for test, otherwise in [*self._demands, *own]:
            if not test(case):
                self.obstacle = otherwise
                return False
        return True

    def fixed_pins(self) -> Arguments:
        """Return the arguments that are pinned to a value, and not to a strategy."""
        pins = {k: v for k, v in self.pins.items() if k in self.spec.parameters}
        return {k: v for k, v in pins.items() if not isinstance(v, st.SearchStrategy)}

    def axis_names(self, case: Case) -> AxisNames:
        """Name the axes of a case's operands, as far as they have names."""
        pinned = {
            name: tuple(n if isinstance(n, str) else None for n in pin.axes)
            for name, pin in self.pins.items()
            if isinstance(pin, Shaped) and pin.axes
        }
        return {**self.spec.axes(case.arguments), **pinned}

    def strategy(self, run: int = 0) -> st.SearchStrategy[Drawn]:
        """Check the pins, and return the strategy.

        For a ``run`` of so many cases, it adds very long axes and the common
        configurations.
        """
        custom = self.spec.is_custom
        pins = (self.spec.defaults if custom else self._hidden_defaults()) | self.pins
        self._check_names(pins)
        listed = common.beside_pins(self.spec, self.pins, self.given) if run else []
        deck = common.deck(list(filter(self._sizes.fits, listed)), run)

        @st.composite
        def drawn(draw: st.DrawFn) -> Drawn:
            try:
                found = self._draw(draw, pins, deck, very_long=run > 0)
            except _INVALID as error:
                self.obstacle = f"the pins allow no case: {error}"
                reject()
            if not self.allows(found.case):
                reject()
            return found

        return drawn()

    def redrawn(self, case: Case, changes: Arguments, free: Collection[str]) -> Case:
        """Change some arguments, and fit the simplest values to the ``free`` ones.

        Defaults follow, and so do operands that are computed from others.
        """
        if self.spec.is_custom and not self.spec.cotangent:
            return Case(self.spec, case.arguments | changes)
        held = {k: v for k, v in self.pins.items() if k not in self.given or v is None}
        held |= self._hidden_defaults()
        loose = {*free, *self.spec.derived} - self.given
        pins = {k: v for k, v in case.arguments.items() if k not in loose}
        drawer = Drawer(lambda strategy: 0, replace(self.options, dims={}))
        drawer.may_crop = self.spec.cotangent not in self.given
        return self._case(drawer, pins | held | changes)

    def _equate(self, name: str, other: str) -> None:
        if not (self.spec.equates_extents and other in self.spec.extents):
            raise TypeError(
                f"dims: {name}={other!r} takes integers only. {self.spec.name} cannot "
                f"set an extent to {other}."
            )

        def are_equal(case: Case) -> bool:
            extents = {
                extent
                for operand, names in self.spec.axes(case.arguments).items()
                for axis, extent in zip(
                    names, case.arguments[operand].shape, strict=True
                )
                if axis in (name, other)
            }
            return len(extents) <= 1

        self.demand(are_equal, f"no case has {name} equal to {other}")

    def _records(self) -> list[str]:
        own = [name for name in self.spec.parameters if name in records.RECORDS]
        return [] if self.spec.is_custom else own

    def _check_shared_pins(self) -> None:
        for name in self.pins.keys() & set(_SHARED):
            pin = self.pins[name]
            is_own = self.spec.is_custom and name in self.spec.parameters
            if is_own or pin is None or isinstance(pin, st.SearchStrategy):
                continue
            if name == "ndim":
                Call(self.spec.name).integer(name, pin, least=0)
            else:
                self.pins[name] = any_dtype(pin, name)

    def _check_names(self, pins: Arguments) -> None:
        spec = self.spec
        known = {*spec.parameters, *spec.settings, *_SHARED}
        known.update(records.field_names(self._records()))
        if unknown := sorted(pins.keys() - known):
            raise TypeError(
                f"{', '.join(unknown)} is neither an option nor an argument of "
                f"{spec.name}, which can pin {', '.join(sorted(known))}"
                + self._hint(unknown[0])
            )
        missing = spec.parameters.keys() - pins.keys() - {spec.cotangent}
        if spec.is_custom and missing:
            raise TypeError(
                f"every argument of the spec {spec.name} needs a pin, such as "
                f"{min(missing)}=testing.arrays(shape=(3, 4), dtype='float32')"
            )

    def _hint(self, unknown: str) -> str:
        if unknown in self.spec.extents:
            return f". To set that extent, pass dims={{{unknown!r}: ...}}."
        if unknown == "rtol":
            return ". Each element has a bound of its own, to which atol adds slack."
        return ""

    def _draw(
        self,
        draw: st.DrawFn,
        pins: Arguments,
        deck: list[Configuration],
        very_long: bool,
    ) -> Drawn:
        d = Drawer(draw, self.options, Scenario(draw=draw))
        if len(deck) > 1 and (listed := d.choice(deck, stratum="common")):
            d.scenario.common = listed
            d.scenario.extents = {k: n for k, n in listed.items() if k.isupper()}
            wishes = {k: x for k, x in listed.items() if not is_extent(k)}
            pins = ({} if self.spec.is_custom else _COMMON_DTYPE) | wishes | pins
        self._start(d, pins, very_long)
        recording, start = Recording(draw), replace(d.scenario)
        case = self._case(d.drawing_with(recording), pins)
        roots = results_of(case)  # pins may contradict each other
        self._check_dims(d.names_used)
        went_long = d.scenario.went_long
        if (went_long or d.scenario.tile) and sum(
            e.size for r in roots for e in postorder(r)
        ) > MOST_ELEMENTS:
            raise Misfit("its intermediates are too large")
        beyond = d.scenario.long_extent if went_long and not self._sizes.has_cap else 0
        again = d.drawing_with(recording.playback())
        again.scenario = replace(start, refill=1)
        return Drawn(case, partial(self._refilled, case, again, pins), beyond)

    def _start(self, d: Drawer, pins: Arguments, very_long: bool) -> None:
        """Draw what all the operands of a case share."""
        d.shared_pins = {name: pins[name] for name in _SHARED if name in pins}
        draw_dims(d)
        shapes = shapes_in(pins)
        fixed = [n for axes in shapes for n in axes if isinstance(n, int)]
        longest = max([*fixed, *d.scenario.extents.values()], default=0)
        self._sizes.draw(
            d, may_go_long=very_long, is_long_anyway=longest > USUAL_EXTENT
        )
        dtype = d.shared_pins.get("dtype")
        if isinstance(dtype, st.SearchStrategy) and shapes:
            d.shared_pins["dtype"] = d.draw(dtype)  # once, so that the operands agree
        draw_extents(d, pins)

    def _refilled(self, case: Case, d: Drawer, pins: Arguments) -> Case | None:
        with contextlib.suppress(*_INVALID):
            other = self._case(d, pins)
            if same_buffers(case, other) and changed_operands(case, other):
                shapes = [[e.shape for e in results_of(c)] for c in (case, other)]
                return other if shapes[0] == shapes[1] and self.allows(other) else None
        return None

    def _check_dims(self, used: set[str]) -> None:
        pins = self.pins.values()
        known = {*self.spec.extents, *used}
        if self.options.dims.keys() <= known:
            return
        # Another strategy may hide a name that this one case did not meet.
        if any(
            isinstance(p, st.SearchStrategy)
            and ("arrays(" in repr(p) or "indices(" in repr(p))
            and not isinstance(p, Shaped)
            for p in pins
        ):
            return
        has = f"only {', '.join(sorted(known))}" if known else "none"
        raise TypeError(
            f"dims: no extent is named {min(self.options.dims.keys() - known)}. "
            f"{self.spec.name} has {has}. A pin like testing.arrays('M K') names more."
        )

    def _hidden_defaults(self) -> Arguments:
        """Return what the spec can draw, but the user neither names nor pins."""
        return {k: v for k, v in self.spec.defaults.items() if k not in self._shown}

    def _case(self, drawer: Drawer, pins: Arguments) -> Case:
        """Draw a case, and leave its hidden arguments out."""
        hidden = self.spec.parameters.keys() - self._shown
        token = CURRENT.set(drawer)
        try:
            drawn = self.spec.case(drawer, pins).arguments
        finally:
            CURRENT.reset(token)
        return Case(self.spec, {k: v for k, v in drawn.items() if k not in hidden})


def function_option(name: str, value: Any) -> Callable[..., Any] | None:
    """Refuse an option that is neither a function nor ``None``."""
    if value is not None and not callable(value):
        raise TypeError(f"{name}={value!r} is not a function")
    function: Callable[..., Any] | None = value
    return function
