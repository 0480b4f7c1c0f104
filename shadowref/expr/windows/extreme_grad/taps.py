"""The elements under each window, as lookups. It suits any windows, at a cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shadowref.core import Exp, Windows
from shadowref.expr.indexing.range.reference import range as arange
from shadowref.expr.indexing.take_along_axis.reference import take_along_axis


class Taps(NamedTuple):
    """Two arrays with a row for each window, and a column for each of its taps."""

    #: The position in a plane. A tap in the padding repeats its nearest that is not.
    places: Exp
    #: Whether the tap meets data.
    inside: Exp

    def of(self, src: Exp, plane: int) -> Exp:
        """Look the taps up in each plane of ``src``, as (planes, windows, taps)."""
        return take_along_axis(src.reshape(-1, 1, plane), self.places[None], 2)


def taps_of(windows: Sequence[Windows]) -> Taps:
    """Lay out the taps of windows over several axes, each in row-major order."""
    places, inside = _on_one_axis(windows[0])
    for along in windows[1:]:
        outer, inner = (..., None, slice(None), None), (None, slice(None), None, ...)
        later = _on_one_axis(along)
        shape = len(places) * along.number, -1
        places = (places[outer] * along.extent + later.places[inner]).reshape(shape)
        inside = (inside[outer] & later.inside[inner]).reshape(shape)
    return Taps(places, inside)


def _on_one_axis(along: Windows) -> Taps:
    along = along.clamped() if along.dilation == 1 else along
    start = (
        arange(0, along.number, dtype=np.int64)[:, None] * along.stride - along.before
    )
    tap = arange(0, along.size, dtype=np.int64)
    first, last = (
        -(start // along.dilation),
        (along.extent - 1 - start) // along.dilation,
    )
    place = start + tap.clip(first, last) * along.dilation
    return Taps(place.clip(0, along.extent - 1), (first <= tap) & (tap <= last))
