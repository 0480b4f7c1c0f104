"""``Drawer``: what a spec draws its arguments with.

A spec draws an operand first and fits the other arguments to it. That one order
serves a fresh array, a pinned one and a lazy expression alike. Every draw shrinks
towards the first or smallest choice, so put the simplest there.
"""

import copy
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from hypothesis import strategies as st

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.choice import Choice
from shadowref.casekit.drawing.codes import KINDS, allowed_codes, drawn_codes
from shadowref.casekit.drawing.extents import drawn_shape
from shadowref.casekit.drawing.layouts import QUIRKS, laid_out
from shadowref.casekit.drawing.magnitudes import confined, magnitude_range
from shadowref.casekit.drawing.options import Options
from shadowref.casekit.drawing.scenario import Scenario
from shadowref.casekit.drawing.values import elements, kinds, landmarks
from shadowref.core import Call, DType, Exp, Number, Shape, dtypes
from shadowref.core.dtypes import like_numpy

T = TypeVar("T")
#: An operand: an array, or an expression that was pinned.
Data: TypeAlias = Array | Exp

# Kernels for floats are the most tuned, so floats come up half of the time.
FLOATS = tuple(map(np.dtype, ("f4", "f4", "f4", "f4", "f8", "f8", "f2", "f2", "f2")))
INTEGERS = tuple(dtype for dtype in dtypes.NUMPY_DTYPES if dtype.kind in "iu")
NUMBERS = (*FLOATS, *INTEGERS)
ANY_DTYPE = (*NUMBERS, np.dtype(bool))

#: Widths of vectors and tiles. Loops go wrong when none, one or all but one is left.
_TILES = (1, 1, 1, 1, 16, 32, 64, 128)


class Misfit(Exception):
    """The pins leave no valid arguments, given what has been drawn so far."""


class DrawnPin(st.SearchStrategy[Array]):
    """A strategy that draws with the case's own drawer, and so follows its options."""

    def drawn_by(self, outer: "Drawer") -> Array:
        raise NotImplementedError


class Drawer:
    """Draws one case. Methods that take a ``name`` return its pin if it has one."""

    def __init__(
        self,
        draw: Callable[..., Any],
        options: Options,
        scenario: Scenario | None = None,
    ) -> None:
        self.draw, self.options = draw, options
        self.scenario = scenario or Scenario()
        #: The pins that every operand follows, and the named extents met so far.
        self.shared_pins: dict[str, Any] = {}
        self.names_used: set[str] = set()
        self._serial = itertools.count()
        self._pins: dict[str, Any] = {}
        #: The pins that no spec has asked for yet.
        self.unused: set[str] = set()
        #: Whether a pinned cotangent is only the last case's, and may be cut to fit.
        self.may_crop = False
        #: How many more times each element of the operand may be read or repeated.
        self.reads_left = float(options.max_work)
        #: How many axes of a shape may be long, each count as often as it is listed.
        self.long_axis_counts: Sequence[int] = (0, 0, 0, 0, 1, 1, 1, 1, 2, 2)

    def with_pins(self, pins: Mapping[str, Any]) -> "Drawer":
        """Return a drawer for one call, which goes on with the same example."""
        drawer = copy.copy(self)
        drawer._pins, drawer.unused = dict(pins), set(pins)
        return drawer

    def drawing_with(self, draw: Callable[..., Any]) -> "Drawer":
        """Return a drawer for the same case that gets its choices elsewhere."""
        drawer = copy.copy(self)
        drawer.draw = draw
        return drawer

    def fixing(self, **values: Any) -> "Drawer":
        """Pin what a shared function would draw, but this spec does not take."""
        self._pins.update(values)
        return self

    # Plain choices

    def integer(self, least: int, most: int) -> int:
        """Draw from ``least`` to ``most``. If they cross, ``least`` wins."""
        return least + self.choice(range(max(most - least, 0) + 1))

    def choice(self, items: Sequence[T], stratum: str | None = None) -> T:
        """Draw one of ``items``, each as likely as any other."""
        self.require(len(items) > 0, "there is nothing to choose from")
        place: int = self.draw(Choice(len(items), next(self._serial), stratum))
        return items[place]

    def chance(self, probability: float) -> bool:
        """Draw ``True`` about this often."""
        return self.integer(1, 40) > 40 * (1 - probability)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        """Draw an order for ``items``."""
        left = list(items)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in items]

    def generator(self) -> np.random.Generator:
        """Draw a source of any number of elements, which are new at each refill."""
        return np.random.default_rng([self.integer(0, 9999), self.scenario.refill])

    def require(self, condition: bool, why: str) -> None:
        """Give up on this case unless ``condition`` holds. Only pins can break it."""
        if not condition:
            raise Misfit(why)

    # Pins

    def pinned(self, name: str) -> Any:
        """Return the pin of ``name``, or ``None``. A strategy is drawn from once."""
        self.unused.discard(name)
        pin = self._pins.get(name)
        if isinstance(pin, DrawnPin):
            self._pins[name] = pin.drawn_by(self)
        elif isinstance(pin, st.SearchStrategy):
            self._pins[name] = self.draw(pin)
        return self._pins.get(name)

    def is_pinned(self, name: str) -> bool:
        """Tell whether ``name`` has a pin, even if that is ``None``."""
        return name in self._pins

    def pin(self, name: str, drawn: T, default: Any = None) -> T:
        """Return the pin if there is one. A pin of ``None`` stands for ``default``."""
        value = self.pinned(name)
        if value is None and name in self._pins:
            value = default
        result: T = drawn if value is None else value
        return result

    def pair(self, name: str, drawn: Any, default: Any = None) -> tuple[int, int]:
        """Do as :meth:`pin` does, and return ``(y, x)``."""
        return Call("pin").pair(name, self.pin(name, drawn, default), least=0)

    def pin_fields(self, name: str) -> None:
        """Turn the pin of a dataclass into a pin for each of its fields."""
        if (whole := self.pinned(name)) is not None:
            self._pins = {**vars(whole), **self._pins}

    def given(self, name: str) -> Data | None:
        """Return the pinned operand ``name``, or ``None``."""
        value = self.pinned(name)
        return value if value is None or isinstance(value, Exp) else np.asarray(value)

    # Shapes

    def rank(self, least: int = 0, most: int | None = None) -> int:
        """Draw a number of axes, or take it from the ``ndim`` pin."""
        if most is None:
            most = least + 6 if self.chance(0.05) else max(least + 1, 4)
        ranks = range(least, most + 1)
        rank = self.pin("ndim", self.choice([*ranks, *(n for n in ranks if n)]))
        return Call("pin").integer("ndim", rank, least=0)

    def shape(
        self,
        ndim: int,
        least: Shape = (),
        *,
        busy: Shape = (-1,),
        size: float | None = None,
    ) -> Shape:
        """Draw a shape in which up to two axes are long and the others short.

        The last axes have at least the extents ``least``. The ``busy`` axes, which
        the function works along, are the likeliest to be long.
        """
        return drawn_shape(self, ndim, least, busy, size)

    def length(self, least: int, most: int) -> int:
        """Draw a long extent. Many are within 1 of a whole number of tiles."""
        drawn, tile = self.integer(least, most), self.choice(_TILES)
        if self.chance(0.125):  # whatever overflows, it does so at the far end
            return max(least, most)
        edge = drawn // tile * tile + self.choice((0, 1, 0, 1, -1))
        return edge if tile > 1 and max(least, 2) <= edge <= most else drawn

    def extents(self, count: int, beside: int) -> Shape:
        """Draw new axes, each of whose elements will stand for ``beside`` others."""
        return self.shape(count, size=self.options.max_size / 2 / max(beside, 1))

    def axis(self, name: str, ndim: int) -> int:
        """Draw an axis."""
        return self.pin(name, self.spelled(self.integer(0, ndim - 1), ndim))

    def spelled(self, axis: int, ndim: int) -> int:
        """Count ``axis`` from the end now and then, if the options allow."""
        return axis - ndim if self.options.shorthand and self.chance(0.25) else axis

    def rank_for(self, *names: str) -> int:
        """Return the least rank, from 1 up, that has the pinned axes ``names``."""
        axes = [self.pinned(name) or 0 for name in names]
        return max(axis + 1 if axis >= 0 else -axis for axis in axes)

    def factors(self, number: int, count: int) -> Shape:
        """Draw ``count`` numbers whose product is ``number``."""
        factors = []
        for _ in range(count - 1):
            divisors = [n for n in range(1, number + 1) if number % n == 0]
            factors.append(self.choice(divisors or range(1, 4)))
            number //= factors[-1]
        return (*factors, number)

    # Data

    def dtype(self, allowed: Sequence[DType] = ANY_DTYPE) -> DType:
        """Draw a data operand's dtype, or take it from the ``dtype`` pin.

        Wherever float16 is allowed, so is bfloat16.
        """
        drawn = self.choice(allowed)
        if self.options.extended and drawn == np.float16 and self.chance(0.5):
            drawn = dtypes.BFLOAT16
        dtype = dtypes.any_dtype(self.pin("dtype", drawn), "dtype")
        self.require(like_numpy(dtype) in allowed, f"{dtype} is not accepted")
        return dtype

    def number(self, dtype: DType) -> Number:
        """Draw a Python number that ``dtype`` holds."""
        plain = {"f": (2.0, 0.5, -3.0, 0.1, 3), "i": (2, -3, 7), "u": (2, 7), "b": ()}
        marks = landmarks(dtype, self.options.values)
        number = self.choice((marks[0], *plain[dtypes.kind(dtype)] * 2, *marks[1:]))
        if self.options.magnitude is None:
            return number
        within: Number = self._confined(np.array([number], dtype)).item()
        return within

    def scale(self, dtype: DType) -> Number:
        """Draw the factor that a product or a reduction absorbs."""
        others = {"f": (2, -1.0, 0.1, 0.0, 1e3), "i": (2, -3, 0), "u": (2, 100)}
        factor = self.choice(others.get(dtypes.kind(dtype), (1,)))
        return self.pin("scale", factor if self.chance(0.4) else 1)

    def array(self, shape: Shape, dtype: DType) -> Array:
        """Draw an array with a handful of choices, however large it is."""
        if dtypes.is_code(dtype):
            return self.codes(shape, dtype)
        size, values, scenario = math.prod(shape), self.options.values, self.scenario
        drawn, rng = self.choice(kinds(dtype)), self.generator()
        kind = scenario.kind(drawn, shape, dtype, rng)
        flat = elements(kind, rng, shape, dtype, values)
        # Single odd elements. A failure can shrink to plain values and one of these.
        for _ in range(self.choice((0, 0, 0, 0, 0, 1, 1, 2)) if size else 0):
            # Often the last one, which is what the loop for a remainder handles.
            place = min(self.integer(0, size - 1 + size // 2), size - 1)
            mark = self.choice(landmarks(dtype, values))
            if not scenario.theme and not scenario.refill:
                flat[place] = mark
        return self.finished(flat.reshape(shape))

    def codes(self, shape: Shape, dtype: DType) -> Array:
        """Draw an array in a format of 8 or 4 bits, or of bytes that stand for one."""
        allowed, kind = allowed_codes(dtype, self.options), self.choice(KINDS)
        self.require(allowed.size > 0, f"no {dtype} has that magnitude")
        if self.scenario.theme in ("small integers", "normal"):
            kind = "bell" if self.scenario.theme == "normal" else "small"
        return self.laid_out(drawn_codes(kind, self.generator(), shape, allowed))

    def finished(self, array: Array) -> Array:
        """Give new elements the magnitudes and a layout that the options allow."""
        return self.laid_out(self._confined(array.ravel()).reshape(array.shape))

    def _confined(self, flat: Array) -> Array:
        magnitude = self.options.magnitude
        if magnitude is None or flat.dtype.kind == "b" or dtypes.is_code(flat.dtype):
            return flat
        low, high = magnitude_range(flat.dtype, *magnitude)
        self.require(low <= high, f"no {flat.dtype} has the magnitude {magnitude}")
        return confined(flat, low, high)

    def laid_out(self, array: Array) -> Array:
        """Return the same elements in a layout that the options allow."""
        possible = QUIRKS[self.options.layout]
        if not possible or not self.chance(0.5):
            return array
        quirks = {self.choice(possible) for _ in range(self.integer(1, 3))}
        return laid_out(array, quirks, self.integer(0, 99))

    def operand(
        self,
        name: str,
        least: Shape = (),
        dtypes: Sequence[DType] = ANY_DTYPE,
        *,
        max_rank: int | None = None,
        busy: Shape = (-1,),
    ) -> Data:
        """Draw the main operand, whose last axes have at least the extents given."""
        operand = self.given(name)
        if operand is None:
            shape = self.shape(self.rank(len(least), max_rank), least, busy=busy)
            operand = self.array(shape, self.dtype(dtypes))
        last = operand.shape[operand.ndim - len(least) :]
        self.require(
            len(least) <= operand.ndim <= (max_rank or operand.ndim)
            and all(have >= need for have, need in zip(last, least, strict=True))
            and like_numpy(dtype_of(operand)) in dtypes,
            f"{name} cannot be {operand.dtype} of shape {operand.shape}",
        )
        self.reads_left = self.options.max_work / max(operand.size, 1)
        return operand

    def fitted(self, name: str, shape: Shape, dtype: DType | None = None) -> Data:
        """Draw an operand whose shape is already settled."""
        operand = self.given(name)
        if operand is None:
            return self.array(shape, self.dtype() if dtype is None else dtype)
        self.require(operand.shape == shape, f"{name} must have the shape {shape}")
        return operand


def dtype_of(operand: Data) -> DType:
    """Return an operand's dtype in native byte order."""
    return dtypes.supported(operand.dtype, "operand")
