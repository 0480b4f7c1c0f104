"""Taking down one evaluation: what it read, and what it wrote.

A replay of ``compile`` calls the same functions. ``setup.py`` compiles this module.
"""

import weakref
from functools import partial
from typing import Any

import numpy as np

from shadowref.core.shortcuts import address_of
from shadowref.core.tracking.history import (
    Cause,
    Computation,
    History,
    Memory,
    Write,
    clock,
    is_current,
    joined,
    with_write,
)
from shadowref.core.tracking.regions import Region

EVALUATION = Cause(
    "eval(), evaluate(), copy() or Tensor(e)", "Use the lazy expression itself"
)
ASSIGNMENT = Cause(
    "an assignment to a tensor, such as t += e or t[0] = e",
    "Write t = t + e, or join the parts with sr.stack",
)

_ndarray = np.ndarray
#: By the ``id`` of the array that owns it, with a weak reference to that array.
_memories: dict[int, tuple[Any, Memory]] = {}


class Flow:
    """What flows into one result. Each tensor is given by its place in a list."""

    def __init__(
        self,
        direct: tuple[int, ...],
        tensors: tuple[int, ...],
        added_to: tuple[int, ...],
        values: tuple[Any, ...],
        has_gradient: bool,
        is_copy: bool,
    ) -> None:
        #: The tensors that it reads outside any gradient, and all that it reads.
        self.direct, self.tensors = direct, tensors
        #: Those of ``direct`` with its shape that get something added, as weights do.
        self.added_to = added_to
        #: The keys of what it reads that has a source and no region, such as a scalar.
        self.values = values
        self.has_gradient, self.is_copy = has_gradient, is_copy

    def with_values(self, keys: dict[int, Any]) -> "Flow":
        """Return a flow in which the tensors at some places are mere values."""
        return Flow(
            tuple([place for place in self.direct if place not in keys]),
            tuple([place for place in self.tensors if place not in keys]),
            tuple([place for place in self.added_to if place not in keys]),
            self.values + tuple([keys[n] for n in self.tensors if n in keys]),
            self.has_gradient,
            self.is_copy,
        )


def region_of(tensor: Any) -> Region:
    """Return a tensor's region. It and the history are made when first asked for."""
    region: Region = tensor._region
    if region is not None:
        return region
    state = tensor.__dict__
    address = address_of(tensor._data) if tensor._device == "cpu" else tensor._address()
    signature = tensor._signature or tensor._sign()
    if tensor._origin is None:
        source = state.pop("_source", None) or state.get("_inflow")
        history = state.setdefault("_history", History(address, signature, source))
        region = history.whole
    else:
        region = Region(region_of(tensor._origin[0]).history, address, signature)
    state["_region"] = region
    return region


def owner_of(array: Any) -> Any:
    """Follow a chain of views to the array that they are views of."""
    while isinstance(array.base, _ndarray):
        array = array.base
    return array


def known_memory(array: Any) -> Any:
    """Return the ``Memory`` of an ndarray, or ``None`` if nothing has needed one."""
    entry = _memories.get(id(owner_of(array))) if _memories else None
    return None if entry is None else entry[1]


def memory_of(tensor: Any) -> Memory:
    """Return the ``Memory`` that a tensor lies in."""
    history = region_of(tensor).history()
    if history.memory is None and tensor._device != "cpu":
        history.memory = Memory(None)
    elif history.memory is None:
        array, inflow = tensor._data, _base(tensor)._inflow
        history.memory = known_memory(array) or _new_memory(array, inflow)
    return history.memory  # type: ignore[no-any-return]


def _base(tensor: Any) -> Any:
    return tensor if tensor._origin is None else tensor._origin[0]


def note_inflow(array: Any, source: Computation) -> None:
    """Take down that NumPy has written the values of ``source`` into an ndarray."""
    memory = known_memory(array) or _new_memory(array, None)
    memory.inflow = joined([one for one in (memory.inflow, source) if one])
    memory.writer = "NumPy"


def _new_memory(array: Any, inflow: Any) -> Memory:
    owner, memory = owner_of(array), Memory(inflow)
    forget = partial(_memories.pop, id(owner))  # the reference becomes its default
    _memories[id(owner)] = weakref.ref(owner, forget), memory
    return memory


def source_of(
    flow: Flow, regions: list[Any], values: Any, cause: Any, target: Any
) -> Any:
    """Return the computation of one result, or ``None`` if that is plain data.

    ``values`` maps the keys of ``flow.values`` to their sources, if any has one.
    ``target`` is the region that the result is assigned to, if any.
    """
    reads: list[Region] = []
    parents: list[Computation] = []
    holds_gradient, moves_weights = flow.has_gradient, False
    for key in flow.values if values else ():
        if (parent := values.get(key)) is not None:
            parents.append(parent)
    of_values = len(parents)
    for place in flow.tensors:
        region = regions[place]
        history = region.history()
        history.add_sources(region, parents)
        if target is None or not region.overlaps(target):
            reads.append(region)
        elif history.is_differentiated:
            moves_weights = True
    for parent in parents:
        holds_gradient |= parent.holds_gradient
    if holds_gradient and (moves_weights or _has_weights(regions, flow.added_to)):
        direct = [regions[place] for place in flow.direct]
        source = _after_a_step(direct, parents[:of_values], cause, target is not None)
        if target is None:
            source.moved_by = _with_gradients_reads(reads, parents)
        return source
    if not reads and not parents:
        return None
    source = Computation(cause, tuple(reads), tuple(parents))
    source.holds_gradient, source.is_copy = holds_gradient, flow.is_copy
    return source


def _has_weights(regions: list[Region], places: tuple[int, ...]) -> bool:
    for place in places:  # noqa: SIM110, since a generator is slow to start
        if regions[place].history().is_differentiated:
            return True
    return False


def _after_a_step(
    reads: list[Region], parents: list[Computation], cause: Any, is_in_place: bool
) -> Any:
    """Weights that a gradient has moved are plain data to all that it was made of."""
    for region in reads:
        history = region.history()
        history.add_sources(region, parents)
    kept = []
    for parent in parents:
        if not parent.holds_gradient and not (is_in_place and parent.is_step):
            kept.append(parent)
    source = Computation(cause, tuple(reads), tuple(kept))
    source.is_step = True
    return source


def _with_gradients_reads(
    reads: list[Region], parents: list[Computation]
) -> tuple[Region, ...]:
    for parent in parents:
        if parent.holds_gradient:
            reads += parent.reads
    return tuple(reads)


def note_results(
    results: list[Any],
    flows: list[Flow],
    regions: list[Region],
    values: Any,
    cause: Any,
) -> None:
    """Give fresh tensors their sources. Most gradients of one loss can share theirs."""
    source = None
    for place in range(len(results)):
        if place == 0 or flows[place] is not flows[place - 1]:
            source = source_of(flows[place], regions, values, cause, None)
        results[place].__dict__["_source"] = source


def is_update(regions: list[Region], target: Region) -> bool:
    """Tell whether an assignment that reads ``regions`` is an update."""
    for region in regions:
        if region.overlaps(target):
            return True
    if not target.history().is_differentiated:
        return False
    # It may store weights that were moved elsewhere, as in ``w[...] = (w - g).eval()``.
    sources = [s for region in regions for s in region.history().sources(region)]
    since = target.history().unchanged_since(target)
    behind = Computation(None, (), tuple(sources)).ancestors(since)
    for computation in behind:
        for read in computation.reads:
            if read.overlaps(target) and is_current(read, computation.time):
                return True
    return False


def note_write(tensor: Any, region: Region, source: Any, updates: bool) -> None:
    """Take down a write to a ``region`` that lies in ``tensor``."""
    history, time = region.history(), clock.tick()
    history.writes = with_write(history.writes, Write(region, time, source))
    if updates:
        memory = history.memory or memory_of(tensor)
        memory.updates = with_write(memory.updates, Write(region, time, None))
        clock.last_update = time
    # The array behind it may be wrapped anew. Updates are left out only for speed:
    # their targets are weights, which stay wrapped.
    if tensor._is_borrowed or (not updates and "_inflow" in _base(tensor).__dict__):
        memory = history.memory or memory_of(tensor)
        memory.inflow = joined(history.sources(history.whole))
        memory.writer = region.history
