"""How large each case of a run is, and what its operands have in common."""

import math
from typing import Any

from hypothesis import strategies as st

from shadowref.casekit.drawing.common import Configuration, is_extent
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.fitting import halved
from shadowref.casekit.drawing.options import USUAL_EXTENT, Options
from shadowref.casekit.drawing.scenario import THEMES
from shadowref.casekit.specs import Arguments

#: Now and then a case is this large, to overflow what a kernel keeps in 8 or 16 bits.
#: If all were, checking a kernel written as Python loops would take minutes.
_LARGE: Arguments = {"max_size": 50_000, "max_work": 400_000}
_LARGE_SHARE, _THEMED_SHARE = 0.05, 0.25

#: Kernels switch to another path at a power of two, and a tile has a remainder beside
#: one. ``None`` stands for any extent up to ``_ANY_EXTENT``.
_VERY_LONG = (
    *(512, 513, 1023, 1024, 1025, 2048, 2049, 4095, 4096, 4097, 8192, 8193),
    *(16385, 32768, 32769, 65536, 65537, None, None, None),
)
_ANY_EXTENT = 12_000
#: One case in five has a very long axis.
_GOES_LONG = (False, False, False, False, True)
#: Its operands have about this many rows, as far as the size allows.
_ROWS, _LONG_SIZE, _READS_PER_ELEMENT = (24, 130), 150_000, 4
#: Of the other cases, one in ten has all its last axes made of tiles of such a width.
_TILES = (*[0] * 36, 16, 16, 32, 64)
#: A formula's intermediates can be far larger than its operands. A very long case
#: whose nodes together have more elements than this is not used.
MOST_ELEMENTS = 1_500_000


class Sizes:
    """Draws the options and the scenario of each case. What the user set holds."""

    def __init__(self, given: Arguments) -> None:
        self._given = given
        if "dims" in given and "max_extent" in given:
            given["dims"] = _capped(Options(**given))
        self.usual, self._large = Options(**given), Options(**_LARGE | given)

    @property
    def has_cap(self) -> bool:
        """Whether the user said how long an axis the kernel takes."""
        return "max_extent" in self._given

    def fits(self, configuration: Configuration) -> bool:
        """Tell whether the limits that the user set allow a common configuration."""
        sizes = {key: n for key, n in configuration.items() if is_extent(key)}
        work = math.prod(sizes.values()) * sizes.get("side", 1)
        longest, second, *_ = sorted([*sizes.values(), 1, 1], reverse=True)
        limits = {"max_extent": longest, "max_size": longest * second, "max_work": work}
        is_short = min(sizes.values(), default=math.inf) < self.usual.min_extent
        return not is_short and all(
            n <= self._given.get(key, n) for key, n in limits.items()
        )

    def draw(self, d: Drawer, *, may_go_long: bool, is_long_anyway: bool) -> None:
        """Set ``d.options`` and the start of ``d.scenario``."""
        if d.scenario.common:
            d.scenario.theme = "normal"  # which hides no fault
            return
        extent = self._long_extent(d) if may_go_long else 0
        if may_go_long and not extent:
            d.scenario.tile = d.choice(_TILES, stratum="tile")
        if extent:
            self._allow(d, min(d.choice(_ROWS) * extent, _LONG_SIZE))
            d.scenario.long_extent = extent
        elif d.scenario.tile:
            self._allow(d, _LONG_SIZE)
        elif d.chance(_LARGE_SHARE):
            d.options, d.long_axis_counts = self._large, (2,)
        if extent or d.scenario.tile or is_long_anyway or d.chance(_THEMED_SHARE):
            d.scenario.theme = d.choice(THEMES, stratum=f"theme {bool(extent)}")
            d.scenario.masked_operand = d.choice((0, 0, 0, 1, 2, 3))

    def _allow(self, d: Drawer, size: int) -> None:
        budget: Arguments = {"max_size": size, "max_work": _READS_PER_ELEMENT * size}
        d.options = Options(**budget | self._given)

    def _long_extent(self, d: Drawer) -> int:
        cap = self._given.get("max_extent", _LONG_SIZE)
        if cap <= USUAL_EXTENT or not d.choice(_GOES_LONG, stratum="goes long"):
            return 0
        extent = d.choice(_VERY_LONG, stratum="long extent")
        extent = halved(extent or d.integer(USUAL_EXTENT + 1, _ANY_EXTENT), cap)
        return extent if extent > USUAL_EXTENT else 0


def _capped(options: Options) -> dict[str, Any]:
    """Leave out of ``dims`` the extents that are above an explicit ``max_extent``."""
    most, dims = options.max_extent, dict(options.dims)
    for name, entry in options.dims.items():
        if isinstance(entry, st.SearchStrategy):
            dims[name] = entry.filter(lambda extent: extent <= most)
        elif not isinstance(entry, str) and max(entry) > most:
            dims[name] = [extent for extent in entry if extent <= most]
            if not dims[name]:
                raise ValueError(f"dims: {name}={entry} is above max_extent={most}")
    return dims
