"""Which arguments of a call are the same elements, as tied weights are.

A gradient collects from every use of a tensor. So a recording that has called ``grad``
holds only for calls whose differentiated arguments are tied in the same way.
"""

from collections import defaultdict
from typing import Any

from shadowref.backends.compiling.recorder import Recorder
from shadowref.core import Tensor
from shadowref.core.origins import base_of, located


class Ties:
    """The ties that one recording assumes."""

    def __init__(self, recorder: Recorder, arrays: list[Any]) -> None:
        self._closed_over = recorder.closed_over_bases
        self._wrt_closed_over = recorder.wrt_bases & self._closed_over
        self._wrt_places = {
            place
            for place, base in enumerate(recorder.argument_bases)
            if base in recorder.wrt_bases
        }
        self._matter = bool(recorder.wrt_bases)
        self._recorded = self._among(arrays) if self._matter else []

    def hold_for(self, arrays: list[Any]) -> bool:
        """Tell whether a call with these arrays would build the same gradients."""
        return not self._matter or self._among(arrays) == self._recorded

    def _among(self, arrays: list[Any]) -> list[Any]:
        places: dict[Tensor, list[int]] = defaultdict(list)
        for place, array in enumerate(arrays):
            if isinstance(array, Tensor):
                places[base_of(array)].append(place)
        return [
            (
                base in self._closed_over and id(base),
                base.shape,
                [(place, located(arrays[place])[1]) for place in group],
            )
            for base, group in places.items()
            if (len(group) > 1 or base in self._closed_over)
            and (base in self._wrt_closed_over or self._wrt_places.intersection(group))
        ]
