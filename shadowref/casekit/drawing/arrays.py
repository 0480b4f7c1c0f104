"""``Arrays`` and ``Indices``: strategies for one operand, with named extents."""

import math
import re
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.drawer import FLOATS, Drawer, DrawnPin
from shadowref.casekit.drawing.formulas import Axis, extent_of, parsed_axis
from shadowref.casekit.drawing.indices import whole_numbers
from shadowref.casekit.drawing.options import Options, is_number
from shadowref.casekit.drawing.ranges import folded_into, representable
from shadowref.casekit.drawing.scenario import Scenario
from shadowref.casekit.drawing.shapes import named_extent
from shadowref.core import Call, Shape, dtypes

#: The drawer of the case being drawn, for an ``Arrays`` inside another strategy.
CURRENT: ContextVar[Drawer] = ContextVar("current drawer")


def parsed_shape(function: str, shape: Any) -> tuple[Axis, ...]:
    """Read ``"B T 64"``, ``("B", "K/32", 64)`` or a plain shape."""
    if isinstance(shape, str):
        shape = re.sub(r"\s*([-+*/])\s*", r"\1", shape).replace(",", " ").split()
    if not isinstance(shape, tuple | list):
        return Call(function).shape("shape", shape)
    return tuple(_axis(function, "shape", axis) for axis in shape)


def _axis(function: str, name: str, axis: Any) -> Axis:
    if isinstance(axis, str):
        return parsed_axis(function, axis)
    return Call(function).integer(name, axis, least=0)


class Shaped(DrawnPin):
    """A strategy for an operand whose shape may have names."""

    function: str

    def __init__(self, shape: Any) -> None:
        super().__init__()
        is_open = shape is None or isinstance(shape, st.SearchStrategy)
        self.shape = shape if is_open else parsed_shape(self.function, shape)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The shape, if it is known before anything is drawn."""
        return self.shape if isinstance(self.shape, tuple) else ()

    def do_draw(self, data: Any) -> Array:
        outer = CURRENT.get(None)
        if outer is None:
            outer = Drawer(data.draw, Options(), Scenario(draw=data.draw))
        return self.drawn_by(outer.drawing_with(data.draw))

    def _drawn_shape(self, d: Drawer) -> Shape:
        if self.shape is None:
            return d.shape(d.rank())
        axes = self.shape
        if not isinstance(axes, tuple):
            axes = parsed_shape(self.function, d.draw(axes))
        shape = tuple(extent_of(axis, partial(named_extent, d)) for axis in axes)
        d.require(min(shape, default=0) >= 0, f"{axes} has a negative extent")
        return shape


class Arrays(Shaped):
    """What :func:`shadowref.testing.arrays` returns."""

    function = "arrays"

    def __init__(
        self, shape: Any, dtype: Any, low: float | None, high: float | None
    ) -> None:
        super().__init__(shape)
        self.dtype, self.has_range = dtype, (low, high) != (None, None)
        self.low: Any = -math.inf if low is None else low
        self.high: Any = math.inf if high is None else high
        if not (is_number(self.low) and is_number(self.high) and self.low <= self.high):
            raise ValueError(
                f"arrays: low={low!r} and high={high!r} must be numbers, in that order"
            )

    def __repr__(self) -> str:
        ends = f", low={self.low:.9g}, high={self.high:.9g}" * self.has_range
        dtype = self.dtype.name if isinstance(self.dtype, np.dtype) else self.dtype
        return f"arrays({self.shape!r}, {dtype!r}{ends})"

    def allows(self, array: Array) -> bool:
        """Tell whether some elements lie in its range."""
        if not self.has_range:
            return True
        low, high = representable(array.dtype, self.low, self.high)
        return bool(((low <= array) & (array <= high)).all())

    def drawn_by(self, outer: Drawer) -> Array:
        own = {} if self.dtype is None else {"dtype": self.dtype}
        d = outer.with_pins(outer.shared_pins | own)
        shape = self._drawn_shape(d)
        element = d.dtype(FLOATS) if d.pinned("dtype") is None else d.dtype()
        if math.isfinite(reach := max(-self.low, self.high)):
            d.options = replace(d.options, magnitude=reach or None)
        array = d.array(shape, element)
        if not self.has_range:
            return array
        low, high = representable(element, self.low, self.high)
        d.require(low <= high, f"no {element} lies from {self.low} to {self.high}")
        inside = folded_into(array.astype(element), low, high, d.generator())
        return d.laid_out(np.array(inside, order="C"))


class Indices(Shaped):
    """What :func:`shadowref.testing.indices` returns."""

    function = "indices"

    def __init__(
        self, shape: Any, below: Any, low: int, unique: bool, dtype: Any
    ) -> None:
        super().__init__(shape)
        self.below, self.unique = _axis("indices", "below", below), bool(unique)
        self.low = Call("indices").integer("low", low)
        self.dtype = dtypes.any_dtype(dtype, "indices")
        if self.dtype.kind not in "iu" or not dtypes.fits(low, self.dtype):
            raise TypeError(
                f"indices: {self.dtype} is no integer dtype that holds {low}"
            )
        if isinstance(self.below, int) and self.below <= low:
            raise ValueError(f"indices: nothing from {low} on is below {below}")

    def __repr__(self) -> str:
        more = f", low={self.low}" * bool(self.low) + ", unique=True" * self.unique
        more += f", dtype={self.dtype.name!r}" * (self.dtype != np.int64)
        return f"indices({self.shape!r}, {self.below!r}{more})"

    def drawn_by(self, outer: Drawer) -> Array:
        d = outer.with_pins({})
        shape = self._drawn_shape(d)
        below = extent_of(self.below, partial(named_extent, d))
        count = min(below, int(dtypes.limits(self.dtype)[1]) + 1) - self.low
        needed = math.prod(shape) if self.unique else 1
        d.require(count >= needed, f"{self!r} needs {needed} numbers, and has {count}")
        if self.unique:
            drawn = d.generator().choice(count, shape, replace=False)
        else:
            drawn = whole_numbers(d, shape, count - 1)
        return d.laid_out(np.asarray(drawn + self.low, self.dtype))
