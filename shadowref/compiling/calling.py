"""Calling the function itself: arrays go in as tensors, and expressions come out so."""

from collections.abc import Callable, Container, Iterator
from typing import Any

from shadowref.backends.evaluate import computed
from shadowref.compiling.arguments import COMPILED, as_tensor, is_array, is_float
from shadowref.compiling.arrays import real_value
from shadowref.compiling.guards import same
from shadowref.compiling.search import search
from shadowref.compiling.slots import replaced_within
from shadowref.compiling.state import State
from shadowref.core import Exp, trees


def _contents(container: Any) -> tuple[Any, ...]:
    is_dict = isinstance(container, dict)
    return (*container, *container.values()) if is_dict else tuple(container)


class Invocation:
    """The arguments as the function gets them.

    A list or a dict is copied if something in it has to be converted. If the function
    changes the copy, the caller's own is changed to match. But a container whose ``id``
    is ``known`` to the function by another name is left as it is, since a write
    through either name must show through the other.
    """

    def __init__(
        self, given: Any, convert: Callable[[Any], Any], known: Container[int] = ()
    ) -> None:
        #: Whether the function has changed a list or a dict that it was given.
        self.changes_a_container = False
        #: By the ``id`` of each copy: what it is a copy of.
        self.copied: dict[int, Any] = {}
        self._convert, self._known = convert, known
        self._conversions: dict[int, Any] = {}
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._containers: list[tuple[Any, tuple[Any, ...]]] = []
        args, kwargs = given
        self._args = self._converted(args)
        self._kwargs = {name: self._converted(item) for name, item in kwargs.items()}

    def _converted(self, value: Any) -> Any:
        if trees.is_plain_container(value):
            new = self._container(value)
        else:
            new = self._convert(value) if is_float(value) or is_array(value) else value
        if new is not value:
            self._originals[id(new)] = new, value
        return new

    def _container(self, value: Any) -> Any:
        old = list(value.values() if isinstance(value, dict) else value)
        items = [self._converted(item) for item in old]
        is_same = all(a is b for a, b in zip(old, items, strict=True))
        new = value if is_same or id(value) in self._known else None
        new = trees.rebuilt(value, items) if new is None else new
        if not isinstance(value, tuple):
            new = self._conversions.setdefault(id(value), new)  # it may come twice
            self._containers.append((new, _contents(new)))
            if new is not value:
                self.copied[id(new)] = value
        return new

    def call(self, function: Callable[..., Any]) -> Any:
        """Return what the function does, as it is."""
        try:
            return function(*self._args, **self._kwargs)
        finally:
            for container, before in self._containers:
                if not same(_contents(container), before):
                    self.changes_a_container = True
                    self._copy_back(container, before)

    def _original(self, value: Any) -> Any:
        entry = self._originals.get(id(value))
        return real_value(value) if entry is None else entry[1]

    def _copy_back(self, container: Any, before: tuple[Any, ...]) -> None:
        original = self._original(container)
        if not isinstance(container, dict):
            original[:] = map(self._original, container)
            return
        # Only its changes, since another thread may have written to the original.
        old = dict(zip(before, before[len(before) // 2 :], strict=False))
        for key in old.keys() - container.keys():
            original.pop(key, None)
        for key, item in list(container.items()):
            if key not in old or old[key] is not item:
                original[key] = self._original(item)

    def clean_up(self, box: list[Any], objects: list[Any], before: State) -> bool:
        """Replace the copies and the stand-ins that the function has stored.

        Tell whether it had logged a copy, which a replay could not do.
        """
        stored = [entry for log, n in before.logs.values() for entry in log[n:]]
        has_logged = any(id(leaf) in self.copied for leaf in self._leaves(stored))
        if self.changes_a_container or has_logged or not before.has_the_same_objects():
            given = [self._original(container) for container, _ in self._containers]
            logs = [log for log, _ in before.logs.values() if has_logged]
            for slot in search(box, [*objects, *given, *logs]).slots:
                old = slot.read()
                if (new := replaced_within(old, self._real)) is not old:
                    slot.write(new)
        return has_logged

    def _leaves(self, tree: Any) -> list[Any]:
        return trees.leaves(
            tree, lambda x: trees.is_plain_container(x) and id(x) not in self.copied
        )

    def _real(self, value: Any) -> Any:
        return self.copied[id(value)] if id(value) in self.copied else real_value(value)


def in_turn(tensors: list[Any], floats: list[Any]) -> Callable[[Any], Any]:
    """Convert the arrays and the floats of a call into these, in their order."""
    kinds: tuple[Iterator[Any], ...] = iter(tensors), iter(floats)
    return lambda value: next(kinds[is_float(value)])


def run(
    function: Callable[..., Any],
    given: Any,
    arguments: Any = None,
    state_of: Callable[[list[Any], list[Any]], State] = search,
) -> Any:
    """Make a call that nothing watches. ``arguments`` may have its tensors ready."""
    tensors = {} if arguments is None else arguments.tensors_by_id()

    def convert(value: Any) -> Any:
        if not is_float(value) and id(value) not in tensors:
            tensors[id(value)] = as_tensor(value)
        return tensors.get(id(value), value)

    invocation = Invocation(given, convert)
    if not invocation.copied:
        return evaluated(invocation.call(function))
    objects = [
        x for x in trees.leaves(given, trees.is_plain_container) if not is_array(x)
    ]
    state = state_of([function], objects)
    invocation = Invocation(given, convert, state.containers)
    try:
        return evaluated(invocation.call(function))
    finally:
        invocation.clean_up([function], objects, state)


def evaluated(result: Any, is_fresh: Callable[[Exp], bool] = lambda e: False) -> Any:
    """Replace each expression in a function's result by a fresh tensor."""
    leaves = trees.leaves(result, trees.is_plain_container)
    places, kept = [], set()
    for place, leaf in enumerate(leaves):
        if isinstance(leaf, Exp) and is_fresh(leaf) and leaf not in kept:
            kept.add(leaf)
        elif isinstance(leaf, Exp):
            places.append(place)
    if not places:
        return result
    tensors = computed([leaves[place] for place in places], None, COMPILED)
    for place, tensor in zip(places, tensors, strict=True):
        leaves[place] = tensor
    fresh = iter(leaves)
    return trees.replaced(lambda _: next(fresh), result)
