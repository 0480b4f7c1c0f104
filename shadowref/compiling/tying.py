"""Which arguments of a call are the same objects or elements as others.

A gradient collects from every use of a tensor. So a recording that has called ``grad``
holds only for calls whose differentiated arguments are tied in the same way. And a
function can tell whether an argument is a tensor that it knows, as in ``moments[w]``,
or a list or a dict that it knows.
"""

from collections import defaultdict
from typing import Any

from shadowref.compiling.arguments import Arguments
from shadowref.compiling.recorder import Recorder
from shadowref.compiling.state import State
from shadowref.core import Tensor
from shadowref.core.origins import base_of, located


class Ties:
    """The ties that one recording assumes."""

    def __init__(self, recorder: Recorder, state: State, arguments: Arguments) -> None:
        tensors = arguments.tensors
        #: The ``id`` of each object that the function knows. The guards keep it alive.
        self._known = state.integers | set(map(id, state.tensors)) | state.containers
        self._pinned = recorder.pinned_bases
        self._wrt_pinned = recorder.wrt_bases & self._pinned
        self._wrt_places = {
            place
            for place, tensor in enumerate(tensors)
            if base_of(tensor) in recorder.wrt_bases
        }
        self._has_gradients = bool(recorder.wrt_bases)
        #: Whether ``hold_for`` can ever be false.
        self.matter = bool(
            (tensors or arguments.containers) and (self._known or self._has_gradients)
        )
        self._recorded = self._among(arguments)

    def hold_for(self, arguments: Arguments) -> bool:
        """Tell whether a call with these arguments would do the same."""
        return self._among(arguments) == self._recorded

    def _among(self, arguments: Arguments) -> list[Any]:
        tensors = arguments.tensors
        ids = [*map(id, tensors), *map(id, arguments.containers)]
        known = [(n, i) for n, i in enumerate(ids) if i in self._known]
        return [*known, *self._groups(tensors)] if self._has_gradients else known

    def _groups(self, tensors: list[Any]) -> list[Any]:
        places: dict[Tensor, list[int]] = defaultdict(list)
        for place, tensor in enumerate(tensors):
            places[base_of(tensor)].append(place)
        return [
            (
                base in self._pinned and id(base),
                base.shape,
                [(place, located(tensors[place])[1]) for place in group],
            )
            for base, group in places.items()
            if (len(group) > 1 or base in self._pinned)
            and (base in self._wrt_pinned or self._wrt_places.intersection(group))
        ]
