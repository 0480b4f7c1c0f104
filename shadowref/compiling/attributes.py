"""Which attributes are a function's concern: those that some code of it names.

So a counter that only other code uses may change without a new recording.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from shadowref.compiling.bytecode import Use
from shadowref.compiling.slots import Slot

CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
#: What shadowref and Python call on a user's object, though no code of the user does.
_HOOKS = "_at", "_vjp", "keys", "values", "items", "get"


class Attributes:
    """Holds back each attribute that is met, until code is found that names it."""

    def __init__(self) -> None:
        #: Whether some code makes up names, as ``getattr`` may.
        self.takes_any = False
        #: Whether some code reads all of an instance's own, as ``vars`` does.
        self.takes_fields = False
        #: The classes whose methods do that to ``self``.
        self.takes_fields_of: set[type] = set()
        self._names = dict.fromkeys(_HOOKS, Use.OTHER)
        self._waiting: dict[str, list[tuple[Slot, type | None]]] = defaultdict(list)
        self._passed: set[tuple[Slot, Use]] = set()

    def note_names(self, names: Iterable[str], use: Use = Use.OTHER) -> None:
        """Add some names that code uses."""
        for name in names:
            self._names[name] = self._names.get(name, Use.NONE) | use

    def has_any_name(self, *names: str) -> bool:
        """Tell whether some code uses one of these."""
        return any(name in self._names for name in names)

    def offer(self, name: str, slot: Slot, owner: type | None = None) -> None:
        """Add an attribute. For a *field*, an instance's own, give its class."""
        self._waiting[name].append((slot, owner))

    def named(self) -> list[Slot]:
        """Hand over those that have become the function's concern."""
        found = []
        for name, waiting in self._waiting.items():
            wanted = [pair for pair in waiting if self._is_wanted(name, *pair)]
            found += [slot for slot, _ in wanted]
            if wanted:
                waiting[:] = [p for p in waiting if not self._is_wanted(name, *p)]
        return found

    def _is_wanted(self, name: str, slot: Slot, owner: type | None) -> bool:
        use = self._names.get(name, Use.NONE)
        if Use.OTHER in use or (self.takes_any and name not in CONSTRUCTORS):
            return True
        if Use.CALLS in use and (owner is None or callable(slot.read())):
            return True
        return owner is not None and (
            self.takes_fields or not self.takes_fields_of.isdisjoint(owner.__mro__)
        )

    def only_used_as(self, use: Use) -> Iterator[Slot]:
        """Yield the rest that have this use. They stay, as more code may be found."""
        for name, uses in list(self._names.items()):
            for slot, _ in list(self._waiting.get(name, ())) if use in uses else ():
                if (slot, use) not in self._passed:
                    self._passed.add((slot, use))
                    yield slot
