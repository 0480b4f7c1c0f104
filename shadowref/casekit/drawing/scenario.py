"""``Scenario``: what the operands of one case have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.random import Generator

from shadowref.casekit.drawing.patterns import SHORT_AXIS
from shadowref.core import DType, Shape, dtypes
from shadowref.core.dtypes import is_float

#: Themes, each as often as it should come up. ``None`` fills each operand on its own.
THEMES = (
    *(None, "small integers", "sparse", "masked", "offset") * 2,
    *("masked", "peaks", "positive"),
)
#: Integers always add exactly, so for them a theme aims at overflow.
_FOR_INTEGERS = {
    "small integers": "any bits",
    "sparse": "extreme",
    "masked": "runs",
    "offset": "extreme",
    "peaks": "runs",
    "normal": "distinct",
    "positive": "counting",
}
#: What refills a buffer: ordinary numbers, which surely differ from the last ones.
_FRESH = {"f": ("normal", "normal", "small integers"), "b": ("distinct",)}


@dataclass
class Scenario:
    """Drawn first, and shared by every drawer of the case."""

    theme: str | None = None
    #: Which operand, counting from 0, gets the mask of the theme "masked".
    masked_operand: int = 0
    #: The extent for one axis to have, or 0, and whether some axis has taken it.
    long_extent: int = 0
    went_long: bool = False
    #: If not 0, the last axes are all a whole number of tiles this wide, or just off.
    tile: int = 0
    #: The common configuration that it has, if any.
    common: Mapping[str, Any] = field(default_factory=dict)
    #: The named extents.
    extents: dict[str, int] = field(default_factory=dict)
    #: Draws a name that is met late. A replay has it already, so this is not recorded.
    draw: Any = None
    #: The same choices with another ``refill`` give the same shapes with new contents.
    refill: int = 0
    _operands: int = field(default=0, init=False)
    _has_sparse: bool = field(default=False, init=False)

    def kind(self, drawn: str, shape: Shape, dtype: DType, rng: Generator) -> str:
        """Choose what fills the next operand, which on its own would get ``drawn``."""
        place, self._operands = self._operands, self._operands + 1
        if self.theme is None or dtype.kind == "b":
            fresh = _FRESH.get(dtypes.kind(dtype), ("any bits",))
            return str(rng.choice(fresh)) if self.refill else drawn
        if not is_float(dtype):
            return _FOR_INTEGERS[self.theme]
        if self.theme == "sparse":  # two sparse factors would leave no term at all
            takes = not self._has_sparse and max(shape, default=0) > SHORT_AXIS
            self._has_sparse |= takes
            return "sparse" if takes else "normal"
        if self.theme == "small integers":
            return self.theme
        special = self.masked_operand if self.theme == "masked" else 0
        return self.theme if place == special else "normal"
