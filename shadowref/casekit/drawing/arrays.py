"""``Arrays``: the strategy for one operand, whose extents may have names."""

from contextvars import ContextVar
from typing import Any

from hypothesis import strategies as st

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.drawer import FLOATS, Drawer, DrawnPin
from shadowref.casekit.drawing.options import Options
from shadowref.casekit.drawing.scenario import Scenario
from shadowref.casekit.drawing.shapes import named_extent
from shadowref.core import Call

#: The drawer of the case being drawn, for an ``Arrays`` inside another strategy.
CURRENT: ContextVar[Drawer] = ContextVar("current drawer")


def parsed_shape(shape: Any) -> tuple[int | str, ...]:
    """Read ``"B T 64"``, ``("B", "T", 64)`` or a plain shape."""
    if isinstance(shape, str):
        words = shape.replace(",", " ").split()
        shape = [int(word) if word.isdecimal() else word for word in words]
    if not isinstance(shape, tuple | list):
        return Call("arrays").shape("shape", shape)
    if bad := [n for n in shape if isinstance(n, str) and not n.isidentifier()]:
        raise ValueError(f"arrays: {bad[0]!r} is neither an extent nor a name")
    return tuple(
        n if isinstance(n, str) else Call("arrays").integer("shape", n, least=0)
        for n in shape
    )


class Arrays(DrawnPin):
    """What :func:`shadowref.testing.arrays` returns."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        super().__init__()
        is_open = shape is None or isinstance(shape, st.SearchStrategy)
        self.shape = shape if is_open else parsed_shape(shape)
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"arrays({self.shape!r}, {self.dtype!r})"

    @property
    def axes(self) -> tuple[int | str, ...]:
        """The shape, if it is known before anything is drawn."""
        return self.shape if isinstance(self.shape, tuple) else ()

    def do_draw(self, data: Any) -> Array:
        outer = CURRENT.get(None)
        if outer is None:
            outer = Drawer(data.draw, Options(), Scenario(draw=data.draw))
        return self.drawn_by(outer.drawing_with(data.draw))

    def drawn_by(self, outer: Drawer) -> Array:
        own = {} if self.dtype is None else {"dtype": self.dtype}
        d = outer.with_pins(outer.shared_pins | own | {"shape": self.shape})
        if self.shape is None:
            shape = d.shape(d.rank())
        else:
            axes = parsed_shape(d.pinned("shape"))
            shape = tuple(named_extent(d, n) if isinstance(n, str) else n for n in axes)
        element = d.dtype(FLOATS) if d.pinned("dtype") is None else d.dtype()
        return d.array(shape, element)
