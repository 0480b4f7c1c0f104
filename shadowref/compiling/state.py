"""``State``: all the Python objects that a function can reach, each under guard."""

import pickle
from dataclasses import dataclass, field
from typing import Any

from shadowref.compiling import library
from shadowref.compiling.guards import Guards
from shadowref.compiling.slots import Slot
from shadowref.core import Tensor
from shadowref.core.symbols import Symbol


@dataclass
class State:
    """What ``search`` found, as it was just then."""

    guards: Guards = field(default_factory=Guards)
    #: Why the state cannot be guarded, if it cannot.
    doubt: str | None = None
    tensors: list[Tensor] = field(default_factory=list)
    arrays: list[Any] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    #: By ``id``: each list that is only ever appended to, and its length.
    logs: dict[int, tuple[list[Any], int]] = field(default_factory=dict)
    #: Each random generator: its name, itself, and its pickle.
    generators: list[tuple[str, Any, bytes]] = field(default_factory=list)
    #: The integers that may be the ``id`` of a tensor, as in ``moments[id(w)]``.
    integers: set[int] = field(default_factory=set)
    #: The ``id`` of each list and dict, those that hold attributes included.
    containers: set[int] = field(default_factory=set)
    #: Whether some code has ``except`` or ``finally``.
    handles_errors: bool = False
    #: Whether some code may call ``type`` or ``id`` on a stand-in, and see through it.
    asks_types: bool = False

    def has_the_same_objects(self) -> bool:
        """Tell whether nothing has changed but numbers, flags and the like."""
        guards = self.guards
        try:
            return all(map(_is_alike, guards.values, [read() for read in guards.reads]))
        except ValueError:  # a closure's variable has been deleted
            return False

    def add_generator(self, name: str, generator: Any) -> None:
        """Take down the state of a random generator."""
        self.generators.append((name, generator, pickle.dumps(generator)))

    def used_generator(self) -> str | None:
        """Name a random generator that has been drawn from since, if any has."""
        used = (n for n, rng, before in self.generators if pickle.dumps(rng) != before)
        return next(used, None)


def _is_alike(old: Any, new: Any) -> bool:
    if old is not new and type(old) is type(new) is tuple:
        return len(old) == len(new) and all(map(_is_alike, old, new))
    is_plain = library.is_inert(new) and not isinstance(new, Symbol)
    return old is new or (is_plain and library.is_inert(old))
