"""Calling the function itself: arrays go in as tensors, and expressions come out so."""

from collections.abc import Callable, Iterator
from typing import Any

from shadowref.backends.evaluate import computed
from shadowref.compiling.arguments import COMPILED, as_tensor, is_array, is_float
from shadowref.compiling.arrays import real_value
from shadowref.compiling.guards import same
from shadowref.compiling.lending import lent
from shadowref.core import Exp, trees


def _contents(container: Any) -> tuple[Any, ...]:
    is_dict = isinstance(container, dict)
    return (*container, *container.values()) if is_dict else tuple(container)


class Invocation:
    """The arguments of a watched call, in which floats may give way to stand-ins.

    A list or a dict is copied only if something in it has to be converted. If the
    function changes the copy, the caller's own is changed to match.
    """

    def __init__(
        self, given: tuple[Any, Any], tensors: list[Any], floats: list[Any]
    ) -> None:
        #: Whether the function has changed a list or a dict that it was given.
        self.changes_a_container = False
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._containers: list[tuple[Any, tuple[Any, ...]]] = []
        #: By the ``id`` of each list and dict that had to be copied: its copy.
        self.copies: dict[int, Any] = {}
        self._args, self._kwargs = self._converted(given, iter(tensors), iter(floats))

    def _converted(
        self, value: Any, tensors: Iterator[Any], floats: Iterator[Any]
    ) -> Any:
        if trees.is_plain_container(value):
            old = list(value.values() if isinstance(value, dict) else value)
            items = [self._converted(item, tensors, floats) for item in old]
            is_same = all(a is b for a, b in zip(old, items, strict=True))
            new = value if is_same else trees.rebuilt(value, items)
            if not isinstance(new, tuple):
                new = value if is_same else self.copies.setdefault(id(value), new)
                self._containers.append((new, _contents(new)))
        elif is_float(value):
            new = next(floats)
        else:
            new = next(tensors) if is_array(value) else value
        if new is not value:
            self._originals[id(new)] = new, value
        return new

    def call(self, function: Callable[..., Any]) -> Any:
        """Return what the function does, as it is."""
        try:
            return function(*self._args, **self._kwargs)
        finally:
            for container, before in self._containers:
                if not same(_contents(container), before):
                    self.changes_a_container = True
                    self._copy_back(container)

    def _original(self, value: Any) -> Any:
        entry = self._originals.get(id(value))
        return real_value(value) if entry is None else entry[1]

    def _copy_back(self, container: Any) -> None:
        original = self._original(container)
        if isinstance(container, dict):
            items = {key: self._original(item) for key, item in container.items()}
            original.clear()
            original.update(items)
        else:
            original[:] = map(self._original, container)


def run(function: Callable[..., Any], given: Any, tensors: dict[int, Any]) -> Any:
    """Make a call that nothing watches. ``tensors`` is keyed by its arrays' ``id``."""

    def tensor_of(array: Any) -> Any:
        if id(array) not in tensors:
            tensors[id(array)] = as_tensor(array)
        return tensors[id(array)]

    with lent(given, tensor_of) as (args, kwargs):
        return evaluated(function(*args, **kwargs))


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
