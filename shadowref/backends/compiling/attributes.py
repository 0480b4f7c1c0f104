"""Which attributes are a function's concern: those that some code of it names.

So a counter that only other code uses may change without a new recording.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from shadowref.backends.compiling.slots import Slot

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
        #: Each name, with whether its only use is ``name.append``.
        self._names: dict[str, bool] = dict.fromkeys(_HOOKS, False)
        self._waiting: dict[str, list[tuple[Slot, bool]]] = defaultdict(list)
        self._given_as_logs: set[Slot] = set()

    def note_names(self, names: Iterable[str], only_appends: bool = False) -> None:
        """Add some names that code uses."""
        for name in names:
            self._names[name] = only_appends and self._names.get(name, True)

    def has_any_name(self, *names: str) -> bool:
        """Tell whether some code uses one of these."""
        return any(name in self._names for name in names)

    def offer(self, name: str, slot: Slot, is_field: bool) -> None:
        """Add an attribute. A *field* is an instance's own."""
        self._waiting[name].append((slot, is_field))

    def named(self) -> list[Slot]:
        """Hand over those that have become the function's concern."""
        found = []
        for name, waiting in self._waiting.items():
            is_named = self._names.get(name) is False
            if is_named or (self.takes_any and name not in CONSTRUCTORS):
                found += [slot for slot, _ in waiting]
                waiting.clear()
            elif self.takes_fields:
                found += [slot for slot, is_field in waiting if is_field]
                waiting[:] = [pair for pair in waiting if not pair[1]]
        return found

    def appended_to(self) -> Iterator[Slot]:
        """Yield the rest that are named. They stay, as more code may be found."""
        for name, only_appends in list(self._names.items()):
            for slot, _ in list(self._waiting.get(name, ())) if only_appends else ():
                if slot not in self._given_as_logs:
                    self._given_as_logs.add(slot)
                    yield slot
