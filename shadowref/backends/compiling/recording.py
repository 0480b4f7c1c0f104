"""``Recording``: the evaluations of one call, to be run again on other arguments."""

from typing import Any, NamedTuple

from shadowref.backends import evaluation, selection
from shadowref.backends.compiling.arguments import Arguments, leaves_of, mapped
from shadowref.backends.compiling.private import private_arrays
from shadowref.backends.compiling.recorder import (
    Memory,
    Recorder,
    Statement,
)
from shadowref.backends.compiling.tying import Ties
from shadowref.backends.planning.aliasing import APART, relation
from shadowref.backends.planning.program import Executable, Wiring
from shadowref.backends.planning.structure import substituted
from shadowref.core import Tensor, late
from shadowref.core.allocation import host_empty
from shadowref.core.layout import Layout
from shadowref.core.shortcuts import address_of
from shadowref.core.symbols import Symbol

#: The ways of overlapping among its arguments that one recording keeps programs for.
_MAX_OVERLAPS = 16


class _Call(NamedTuple):
    """A statement that is ready to run, with the locals that begin and end at it."""

    executable: Executable
    wiring: Wiring
    allocates: list[tuple[int, Layout]]
    releases: list[int]


class Recording:
    """It does not change as it is replayed, so threads can share it."""

    def __init__(self, recorder: Recorder, result: Any, arguments: Arguments) -> None:
        """``result`` has a local's ``Memory`` wherever a tensor is to be returned."""
        self.tape, self._statements = recorder.tape, recorder.statements
        self.ties = Ties(recorder, arguments.arrays)
        self._memories, self._result = recorder.memories, result
        self._private = private_arrays(self._memories)
        self._fixed = [m.tensor for m in self._memories if m.tensor is not None]
        self._addresses = [
            0 if memory.tensor is None else memory.tensor._address()
            for memory in self._memories
        ]
        self._shared = [memory for memory in self._memories if not memory.is_local]
        self._may_overlap = any(memory.is_written for memory in self._shared)
        self._uses_the_gpu = any(_layout(m).device == "cuda" for m in self._shared)
        self._calls: dict[tuple[Any, ...], list[_Call]] = {}

    def replay(self, arguments: Arguments, numbers: list[Any]) -> Any:
        """Do what the function would. ``numbers`` are the tape's, for this call."""
        addresses = arguments.addresses + self._addresses[len(arguments.addresses) :]
        held: dict[int, Any] = {}
        for array, offsets in self._private:
            copy = array.copy("K")
            for place, offset in offsets:
                held[place], addresses[place] = copy, address_of(copy) + offset
        overlaps = self._overlaps(addresses) if self._may_overlap else ()
        calls = self._calls.get(overlaps) or self._prepare(overlaps, addresses)
        if self._uses_the_gpu:
            given = [array for array in arguments.arrays if isinstance(array, Tensor)]
            with late.cuda().fenced(given + self._fixed):
                _run(calls, addresses, numbers, held)
        else:
            _run(calls, addresses, numbers, held)
        if self._result is None:
            return None
        return mapped(self._result, lambda value: _returned(value, numbers, held))

    def _overlaps(self, addresses: list[int]) -> tuple[Any, ...]:
        """List the memories whose bytes interleave, and how far apart they start."""
        spans = sorted(
            [
                (addresses[m.place] + m.signature.start, m.place, m.signature.end)
                for m in self._shared
            ]
        )
        found, first, end = [], 0, 0
        for start, place, length in spans:
            if start < end:
                found.append((first, place, addresses[place] - addresses[first]))
            else:
                first = place
            end = max(end, addresses[place] + length)
        return tuple(sorted(found))

    def _prepare(self, overlaps: tuple[Any, ...], addresses: list[int]) -> list[_Call]:
        calls = [
            _Call(self._executable(statement, addresses), statement.wiring, [], [])
            for statement in self._statements
        ]
        first_use: dict[int, _Call] = {}
        last_use: dict[int, _Call] = {}
        for call in calls:
            for place, _ in call.wiring.buffers:
                if self._memories[place].is_local:
                    first_use.setdefault(place, call)
                    last_use[place] = call
        for leaf in leaves_of(self._result):
            if type(leaf) is Memory:  # it is returned, and so never released
                del last_use[leaf.place]
        for place, call in first_use.items():
            call.allocates.append((place, _layout(self._memories[place])))
        for place, call in last_use.items():
            call.releases.append(place)
        if len(self._calls) >= _MAX_OVERLAPS:
            self._calls.clear()
        self._calls[overlaps] = calls
        return calls

    def _executable(self, statement: Statement, addresses: list[int]) -> Executable:
        machine = selection.machine(statement.backend)
        devices = [_layout_of(signature).device for signature in statement.signatures]
        if machine is None or (statement.backend != "cuda" and "cuda" in devices):
            return _Rebuilt(statement)
        target, relations = None, []
        if not statement.are_fresh:
            *tensors, target = statement.signatures
            *places, (home, start) = statement.wiring.buffers
            for signature, (place, offset) in zip(tensors, places, strict=True):
                distance = addresses[home] + start - addresses[place] - offset
                is_own = self._memories[place].is_local or self._memories[home].is_local
                is_apart = is_own and place != home
                relations.append(
                    APART if is_apart else relation(signature, target, distance)
                )
        return evaluation.executable(
            machine,
            statement.structure,
            statement.roots,
            devices[-1],
            target,
            relations,
        )


def _run(
    calls: list[_Call], addresses: list[int], numbers: list[Any], held: dict[int, Any]
) -> None:
    for executable, wiring, allocates, releases in calls:
        for place, layout in allocates:
            if layout.device == "cpu":
                array = held[place] = host_empty(layout.shape, layout.dtype)
                addresses[place] = address_of(array)
            else:
                held[place] = late.cuda().device_empty(layout.shape, layout.dtype)
                addresses[place] = held[place].address
        executable.run(addresses, numbers, wiring)
        for place in releases:
            del held[place]


def _returned(value: Any, numbers: list[Any], held: dict[int, Any]) -> Any:
    if type(value) is Memory:
        return Tensor._of(held[value.place], _layout(value).device)
    return numbers[value._place] if type(value) is Symbol else value


def _layout(memory: Memory) -> Layout:
    return _layout_of(memory.signature)


def _layout_of(signature: Any) -> Layout:
    layout: Layout = signature.layout
    return layout


class _Rebuilt(NamedTuple):
    """Replays a statement that has no program, by building its expressions again."""

    statement: Statement

    def run(
        self, addresses: list[int], numbers: list[Any], wiring: Wiring | None = None
    ) -> None:
        backend, roots = self.statement.backend, self.statement.roots
        buffers, places = self.statement.wiring
        tensors = [
            _tensor_at(_layout_of(signature), addresses[place] + offset)
            for signature, (place, offset) in zip(
                self.statement.signatures, buffers, strict=True
            )
        ]
        operands, results = tensors[: -len(roots)], tensors[-len(roots) :]
        rebuilt = substituted(roots, operands, [numbers[place] for place in places])
        evaluation.run(rebuilt, results, backend, self.statement.are_fresh)


def _tensor_at(layout: Layout, address: int) -> Tensor:
    if layout.device == "cpu":
        return Tensor._of(layout.at(address), "cpu")
    return Tensor._of(late.cuda().array_at(layout, address), "cuda")
