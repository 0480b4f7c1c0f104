"""Finding the ndarrays that a recorded function made itself, as with ``np.zeros``.

They are those to which nothing but the recording refers, now that the function has
returned. A plain call would make them anew, so a replay writes to a copy.
"""

import sys
from collections import Counter
from typing import Any

import numpy as np

from shadowref.backends.compiling.recorder import Memory
from shadowref.core import Tensor
from shadowref.core.shortcuts import address_of

#: An array, and the place and offset of each memory that lies in it.
Private = tuple[Any, list[tuple[int, int]]]


def private_arrays(memories: list[Memory]) -> list[Private]:
    """List those that are written. Refuse one that NumPy changed after it was read."""
    groups: dict[int, list[tuple[Memory, Tensor]]] = {}
    for memory in memories:
        if (tensor := memory.tensor) is not None and tensor.device == "cpu":
            groups.setdefault(id(_owner(tensor)), []).append((memory, tensor))
    found = []
    for group in groups.values():
        if not _is_private([tensor for _, tensor in group]):
            continue
        if any(memory.has_changed() for memory, _ in group):
            raise TypeError(
                "compile: the function changed an array after an expression had read "
                "it. NumPy's writes are not recorded, so make a new array for each "
                "value, or assign through sr.Tensor."
            )
        if any(memory.is_written for memory, _ in group):
            owner = _owner(group[0][1])
            start = address_of(owner)
            found.append((owner, [(m.place, t._address() - start) for m, t in group]))
    return found


def _owner(tensor: Tensor) -> Any:
    """Return the object that owns a tensor's memory."""
    return tensor._data if tensor._data.base is None else tensor._data.base


def _is_private(tensors: list[Tensor]) -> bool:
    """Tell whether these tensors of one owner hold every reference to their memory."""
    owner = _owner(tensors[0])
    if type(owner) is not np.ndarray or not owner.flags.owndata:
        return False
    held = Counter(id(tensor._data) for tensor in tensors)
    arrays = {id(tensor._data): tensor._data for tensor in tensors} | {id(owner): owner}
    held[id(owner)] += len(arrays) - 1  # each view refers to it
    del owner
    # An object that only `arrays` holds shows what counting itself adds.
    arrays[0] = object()
    counts = {key: sys.getrefcount(arrays[key]) for key in arrays}
    return all(counts[key] - counts[0] == held[key] for key in arrays)
