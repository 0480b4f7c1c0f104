"""Finding out which inputs a PyTorch reference takes, by trying some."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from shadowref._pytorch.spec import not_random, results_in

#: One axis: the name of an input, and its place there.
Place = tuple[str, int]
#: An extent may have to be a multiple of one of these, as with heads or patches.
_STEPS = (1, 2, 3, 4, 8, 16, 32, 64, 128)
#: Of the axes with one extent, every subset is tried if they are no more than this.
_MOST_ALIKE = 8
#: Axes are cut to so many steps above their least extent, for the trials that follow.
_SPARE = 7
_MODEST_SIZE = 2**12
REFUSALS = RuntimeError, ValueError, IndexError, AssertionError, ZeroDivisionError


@dataclass
class Extent:
    """Some axes that vary together: over ``least``, ``least + step`` and so on."""

    name: str
    places: tuple[Place, ...]
    example: int
    step: int
    least: int

    @property
    def formula(self) -> str:
        """How ``testing.arrays`` spells it."""
        offset = self.least - self.step
        return (
            self.name + f"*{self.step}" * (self.step > 1) + f"+{offset}" * (offset > 0)
        )

    def value_for(self, extent: int) -> int:
        """Return what the name is, when the axes have ``extent``."""
        return (extent - self.least) // self.step + 1

    def takes(self, extent: int) -> bool:
        """Tell whether the axes can have ``extent``."""
        return extent >= self.least and (extent - self.least) % self.step == 0


class _Watcher(TorchFunctionMode):
    """Counts calls, and refuses the shapes that PyTorch forgets to."""

    calls = 0

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.calls += 1
        if func is torch.nn.functional.scaled_dot_product_attention:
            given = dict(zip(("query", "key", "value"), args, strict=False))
            given |= kwargs or {}
            if given["key"].shape[-2] != given["value"].shape[-2]:
                raise ValueError("attention needs a value for each key")
        return func(*args, **(kwargs or {}))


class Prober:
    """Calls the reference on inputs that it makes out of the examples."""

    def __init__(self, function: Callable[..., Any], examples: dict[str, Any]) -> None:
        self._function, self.examples = function, examples
        self._warnings = 0
        self._watcher = _Watcher()
        self._tensors = {k: x for k, x in examples.items() if torch.is_tensor(x)}
        #: The extents so far. Each is lowered once it is known how, to save time.
        self.shapes = {name: list(x.shape) for name, x in self._tensors.items()}

    def inputs(self, changes: dict[Place, int] | None = None) -> dict[str, Any]:
        """Cut or repeat the examples to fit. Their floats stay the same numbers."""
        found, cut_to = dict(self.examples), []
        for name, x in self._tensors.items():
            for axis, usual in enumerate(self.shapes[name]):
                extent = (changes or {}).get((name, axis), usual)
                if extent != x.shape[axis]:
                    places = torch.arange(extent) % x.shape[axis]
                    found[name] = found[name].index_select(axis, places)
                    cut_to.append(extent)
        # An index may point into an axis that has just become shorter.
        for name in filter(self.holds_integers, found) if cut_to else ():
            least = max(int(self._tensors[name].min()), 0)
            found[name] = found[name].clamp(max=max(min(cut_to) - 1, least))
        return found

    def holds_integers(self, name: str) -> bool:
        """Tell whether an input is a tensor of integers, and not empty."""
        x = self._tensors.get(name)
        return (
            x is not None
            and bool(x.numel())
            and not (x.is_floating_point() or x.dtype == torch.bool)
        )

    def modest_inputs(self, extents: list[Extent]) -> dict[str, Any]:
        """Return the examples, with the longest axes halved until they are small."""
        now = {one.name: one.example for one in extents}
        while True:
            changes = {place: now[one.name] for one in extents for place in one.places}
            size = max(
                math.prod(changes.get((k, axis), n) for axis, n in enumerate(shape))
                for k, shape in self.shapes.items()
            )
            long = [
                one for one in extents if now[one.name] >= 2 * max(one.least, one.step)
            ]
            if size <= _MODEST_SIZE or not long:
                return self.inputs(changes)
            one = max(long, key=lambda one: now[one.name])
            now[one.name] = now[one.name] // 2 // one.step * one.step

    def results(self, inputs: dict[str, Any]) -> list[Any] | None:
        """Return the reference's results, or ``None`` if it refuses the inputs."""
        copies = {k: x.clone() if torch.is_tensor(x) else x for k, x in inputs.items()}
        with torch.no_grad(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                with self._watcher:
                    results = list(tree_leaves(self._function(**copies)))
            except REFUSALS:
                return None
        # A loss only warns of shapes that it has to broadcast.
        return results if len(caught) <= self._warnings else None

    def check_the_examples(self) -> None:
        """Let the reference raise its own error, if the examples do not suit it."""
        copies = {
            k: x.clone() if torch.is_tensor(x) else x for k, x in self.examples.items()
        }
        subject = "check_module: the reference"
        with torch.no_grad(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with not_random(subject):
                results_in(self._function(**copies), subject)
        self._warnings = len(caught)

    def loops_over(self, one: Extent) -> bool:
        """Tell whether the reference calls PyTorch more often as an extent grows."""
        counts = []
        for extent in one.least, one.least + 3 * one.step:
            inputs = self.inputs(dict.fromkeys(one.places, extent))
            self._watcher.calls = 0
            self.results(inputs)
            counts.append(self._watcher.calls)
        return bool(counts[1] > counts[0] + 1)

    def is_finite_on(self, inputs: dict[str, Any]) -> bool:
        """Tell whether the reference takes some inputs, and gives finite results."""
        results = self.results(inputs)
        return results is not None and all(x.isfinite().all() for x in results)

    def extents(self) -> list[Extent]:
        """Find the smallest groups of axes that can change together."""
        alike: dict[int, list[Place]] = {}
        for name, shape in self.shapes.items():
            for axis, extent in enumerate(shape):
                # Any other axis of 1 is there to be broadcast.
                if extent > 1 or (extent, axis) == (1, 0):
                    alike.setdefault(extent, []).append((name, axis))
        return [one for pair in alike.items() for one in self._among(*pair)]

    def _among(self, extent: int, places: list[Place]) -> list[Extent]:
        """Group some axes that have the same extent in the examples."""
        found: list[Extent] = []
        left = tuple(places)
        for group in _subsets(places, all_together=extent == 1):
            if set(group) <= set(left) and (
                one := self._varied(group, extent, grows=True)
            ):
                found.append(one)
                left = tuple(place for place in left if place not in group)
        # A table of positions may let a sequence be shorter, though no longer.
        if left and (one := self._varied(left, extent, grows=False)):
            found.append(one)
        for one in found:
            for name, axis in one.places:
                self.shapes[name][axis] = min(extent, one.least + _SPARE * one.step)
        return found

    def _takes(self, group: tuple[Place, ...], extent: int) -> bool:
        return self.results(self.inputs(dict.fromkeys(group, extent))) is not None

    def _varied(
        self, group: tuple[Place, ...], extent: int, grows: bool
    ) -> Extent | None:
        for step in (n for n in _STEPS if extent % n == 0):
            # A pool before a dense layer takes a few extents near its own, and no more.
            half = extent // 2 // step * step
            others = (
                [half, extent - step] if extent > _SPARE * step or not grows else []
            )
            if grows:
                others = [*(others or [2 * extent + step]), extent + step]
            if all(n > 0 and self._takes(group, n) for n in others):
                least = self._least(group, min(extent, *others), step)
                name, axis = group[0]
                label = f"{name.upper()}{'_' * name[-1].isdigit()}{axis}"
                return Extent(label, group, extent, step, least)
        return None

    def _least(self, group: tuple[Place, ...], works: int, step: int) -> int:
        """Bisect for the least extent, such as the size of a convolution's window."""
        low, high = 0, works // step
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if self._takes(group, middle * step) else (middle, high)
            )
        return high * step


def _subsets(places: list[Place], all_together: bool) -> Iterator[tuple[Place, ...]]:
    if all_together or len(places) > _MOST_ALIKE:
        yield tuple(places)
        return
    for size in range(1, len(places) + 1):
        yield from itertools.combinations(places, size)
