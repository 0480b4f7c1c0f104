"""``Recording``: the evaluations of one call, to be run again on other arguments.

It does not change as it is replayed, so threads can share it. ``setup.py`` compiles
this module.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shadowref.backends.evaluation import Request
from shadowref.compiling.recorder import Evaluation, Recorder
from shadowref.compiling.tying import Ties
from shadowref.core import Tensor, late, trees
from shadowref.core.allocation import SMALL_SIZE, host_empty
from shadowref.core.shortcuts import address_of, instance
from shadowref.core.tracking import escapes, notes, updates
from shadowref.core.tracking.cuts import refuse_cuts
from shadowref.core.tracking.notes import ASSIGNMENT
from shadowref.core.tracking.regions import Region
from shadowref.planning.structure import substituted

_empty, _numpy = np.empty, escapes.numpy


class Output(NamedTuple):
    """Stands in a result for the tensor in a buffer, or for a number of the tape."""

    place: int
    is_tensor: bool


class Frame:
    """The buffers of one replay. Each list has an item for each."""

    def __init__(
        self,
        tensors: list[Any],
        regions: list[Any],
        addresses: list[int],
        numbers: list[Any],
    ) -> None:
        #: A temporary has no tensor before its first use, and no region until asked.
        self.tensors, self.regions = tensors, regions
        self.addresses, self.numbers = addresses, numbers
        #: The source of each scratch buffer by ``~place``, and of each NumPy scalar.
        self.values: dict[int, Any] = {}

    def allocate(self, temporary: tuple[Any, ...]) -> None:
        """Give a temporary its memory."""
        place, attributes, contents = temporary
        shape, dtype = attributes["shape"], attributes["dtype"]
        if attributes["_device"] != "cpu":
            tensor = Tensor._allocate(shape, dtype, "cuda")
            self.tensors[place], self.addresses[place] = tensor, tensor._address()
            return
        allocate = _empty if 0 < attributes["size"] < SMALL_SIZE else host_empty
        attributes = attributes.copy()
        array = allocate(shape, dtype) if contents is None else contents.copy()
        attributes["_data"] = array
        self.tensors[place] = instance(Tensor, attributes)
        self.addresses[place] = address_of(array)

    def region(self, part: tuple[Any, ...]) -> Region:
        """Return the region of a tensor that lies in one of the buffers."""
        place, offset, signature = part
        whole = self.regions[place]
        if whole is None:
            whole = self.regions[place] = notes.region_of(self.tensors[place])
        if offset == 0 and signature is whole.signature:
            return whole  # type: ignore[no-any-return]
        return Region(whole.history, whole.address + offset, signature)

    def output(self, leaf: Any, path: Any = ()) -> Any:
        """Return what a leaf of the recorded result stands for."""
        if type(leaf) is not Output:
            return leaf
        return self.tensors[leaf[0]] if leaf[1] else self.numbers[leaf[0]]


def _temporary(buffer: Any) -> tuple[Any, ...]:
    """Return a buffer's place, the attributes of a tensor in it, and its contents."""
    dtype, shape, _, _, device, _ = buffer.signature.layout
    attributes = {"dtype": dtype, "shape": shape, "size": math.prod(shape)}
    attributes |= {"_device": device, "_signature": buffer.signature}
    return buffer.place, attributes, buffer.contents


class Step:
    """A statement, with the temporaries that begin and end at it.

    A *scratch* buffer is a temporary that is computed once and then only read by other
    evaluations. Nothing will ask about it, so it needs no tensor's history.
    """

    def __init__(self, statement: Any, scratch: set[int]) -> None:
        self.statement = statement
        self.allocates: list[Any] = []
        self.releases: list[int] = []
        self._scalars: list[int] = statement.numpy_scalars
        self._is_evaluation = type(statement) is Evaluation
        if not self._is_evaluation:
            return
        parts = list(enumerate(statement.operands))
        keys = {n: ~part[0] for n, part in parts if part[0] in scratch}
        flows = {flow: flow.with_values(keys) for flow in statement.flows}
        self._flows = [flows[flow] for flow in statement.flows]
        self._operands = [None if n in keys else part for n, part in parts]
        self._results, self._cause = statement.results, statement.cause
        self._program, self._wiring = statement.program, statement.wiring

    def run(self, frame: Frame) -> None:
        """Do what the function did at this point."""
        for temporary in self.allocates:
            frame.allocate(temporary)
        if self._is_evaluation:
            self._evaluate(frame)
        else:
            self._check_gradient(frame)
        for place in self.releases:
            frame.tensors[place] = None

    def _evaluate(self, frame: Frame) -> None:
        if self._program is None:
            _run_rebuilt(self.statement, frame)
        else:
            self._program.run(frame.addresses, frame.numbers, self._wiring)
        for place in self._scalars:
            frame.values[place] = _numpy.source
        self._note(frame, [part and frame.region(part) for part in self._operands])
        for place in self._scalars:
            del frame.values[place]

    def _note(self, frame: Frame, regions: list[Any]) -> None:
        flows, values = self._flows, frame.values
        if self._cause is None:
            part = self._results[0]
            target, is_an_update = frame.region(part), self.statement.is_an_update
            source = notes.source_of(flows[0], regions, values, ASSIGNMENT, target)
            notes.note_write(frame.tensors[part[0]], target, source, is_an_update)
            return
        tensors = [frame.tensors[part[0]] for part in self._results]
        notes.note_results(tensors, flows, regions, values, self._cause)
        for part in self._results:
            values[~part[0]] = frame.tensors[part[0]]._source

    def _check_gradient(self, frame: Frame) -> None:
        variables = [(name, frame.region(part)) for name, part in self.statement.wrt]
        leaves = [frame.region(part) for part in self.statement.leaves]
        source = _numpy.source if self._scalars else None
        refuse_cuts(variables, leaves, [] if source is None else [source])


def _scratch(recorder: Recorder, outputs: set[int]) -> set[int]:
    """Find the places of the scratch buffers."""
    computed, asked_about = set(), set(outputs)
    for statement in recorder.statements:
        if type(statement) is not Evaluation:
            asked_about.update([part[0] for part in statement.parts()])
        elif statement.cause is None:
            asked_about.add(statement.results[0][0])
        else:
            computed.update([part[0] for part in statement.results])
    return computed - asked_about


def _run_rebuilt(statement: Evaluation, frame: Frame) -> None:
    """Replay a statement that has no program, by building its expressions again."""
    tensors = [
        _tensor_at(signature.layout, frame.addresses[place] + offset)
        for place, offset, signature in statement.parts()
    ]
    count = len(statement.operands)
    numbers = [frame.numbers[place] for place in statement.wiring.numbers]
    roots = substituted(statement.roots, tensors[:count], numbers)
    target = notes.region_of(tensors[-1]) if statement.cause is None else None
    Request(roots, statement.backend, tensors[-1].device).run(tensors[count:], target)


def _tensor_at(layout: Any, address: int) -> Tensor:
    if layout.device == "cpu":
        return Tensor._of(layout.at(address), "cpu")
    return Tensor._of(late.cuda().array_at(layout, address), "cuda")


def _steps(recorder: Recorder, outputs: set[int]) -> list[Step]:
    """Allocate each temporary just before its first use, and free it after its last."""
    scratch = _scratch(recorder, outputs)
    steps = [Step(statement, scratch) for statement in recorder.statements]
    first_use: dict[int, Step] = {}
    last_use: dict[int, Step] = {}
    for step in steps:
        for place, _, _ in step.statement.parts():
            if recorder.buffers[place].is_temporary:
                first_use.setdefault(place, step)
                last_use[place] = step
    for place, step in first_use.items():
        step.allocates.append(_temporary(recorder.buffers[place]))
    for place, step in last_use.items():
        if place not in outputs:
            step.releases.append(place)
    return steps


def _is_branch(value: Any) -> bool:
    return type(value) is not Output and trees.is_plain_container(value)


class Recording:
    """What a call did, and all that must hold for another call to do the same."""

    def __init__(
        self, recorder: Recorder, state: Any, arguments: Any, result: Any, logs: Any
    ) -> None:
        """``result``, and each entry of ``logs``, has an ``Output`` for each tensor."""
        self.guards, self._tape = state.guards, recorder.tape
        self._constants = recorder.tape.values
        ties = Ties(recorder, state, arguments)
        self._ties = ties if ties.matter else None
        self._old_reads = recorder.old_reads
        self._result, self._logs = result, logs
        leaves = trees.leaves([result, [entry for _, entry in logs]], _is_branch)
        outputs = {x.place for x in leaves if type(x) is Output and x.is_tensor}
        self._steps = _steps(recorder, outputs)

        others = recorder.buffers[len(arguments.tensors) :]
        self._tensors = [buffer.tensor for buffer in others]
        self._regions = [
            None if tensor is None else notes.region_of(tensor)
            for tensor in self._tensors
        ]
        self._addresses = [buffer.address for buffer in others]

        shared = [buffer for buffer in recorder.buffers if not buffer.is_temporary]
        self._shared = [buffer.place for buffer in shared]
        self._written = {buffer.place for buffer in shared if buffer.is_written}
        self._may_overlap = bool(self._written and arguments.tensors and shared[1:])
        self._overlaps = self._overlaps_among(arguments.regions)
        tensors = arguments.tensors + self._tensors
        self._uses_the_gpu = any(t.device == "cuda" for t in tensors if t is not None)

    def numbers_for(self, arguments: Any) -> Any:
        """Return the tape's numbers if a replay would be right, or else ``None``."""
        if not self.guards.hold() or self.why_not(arguments) is not None:
            return None
        if not arguments.floats:
            return self._constants
        return self._tape.replayed(arguments.floats)

    def why_not(self, arguments: Any) -> Any:
        """Say what is different about a call's tensors, if anything is."""
        if self._ties is not None and not self._ties.hold_for(arguments):
            return "its arguments are tied to one another, or to its state, in new ways"
        if (
            self._may_overlap
            and self._overlaps_among(arguments.regions) != self._overlaps
        ):
            return "its arguments overlap in new ways"
        for tensor, built_at, targets in self._old_reads:
            if updates.is_overtaken(tensor, built_at, targets):
                return "it assigns an expression whose operand has been updated"
        return None

    def _overlaps_among(self, given: list[Any]) -> list[Any]:
        """List each group of buffers whose bytes interleave, if one is written."""
        regions = given + self._regions
        spans = []
        for place in self._shared:
            region = regions[place]
            spans.append((region.start, place))
        spans.sort()
        groups: list[list[Any]] = []
        first, end = 0, 0
        for start, place in spans:
            region = regions[place]
            if start >= end:
                first = place
            elif groups and groups[-1][0][0] == first:
                groups[-1].append((place, start - regions[first].start))
            else:
                groups.append([(first, 0), (place, start - regions[first].start)])
            end = max(end, region.end)
        return sorted([g for g in groups if not self._written.isdisjoint(dict(g))])

    def replay(self, arguments: Any, numbers: list[Any]) -> Any:
        """Do what the function would. ``numbers`` are from :meth:`numbers_for`."""
        frame = Frame(
            arguments.tensors + self._tensors,
            arguments.regions + self._regions,
            arguments.addresses + self._addresses,
            numbers,
        )
        if self._uses_the_gpu:
            with late.cuda().fenced([t for t in frame.tensors if t is not None]):
                self._run(frame)
        else:
            self._run(frame)
        for log, entry in self._logs:
            log.append(trees.mapped(frame.output, entry, _is_branch))
        if self._result is None or type(self._result) is Output:
            return frame.output(self._result)
        return trees.mapped(frame.output, self._result, _is_branch)

    def _run(self, frame: Frame) -> None:
        for step in self._steps:
            step.run(frame)
