"""``Recorder``: takes down each evaluation of a call, as it really runs.

Every tensor lies in a *buffer*, which is of one of three kinds. An *argument* is given
anew in each call. A *temporary* was allocated during the call, and so is again by each
replay. All other memory is *pinned*: a replay uses it where it lies.
"""

import weakref
from dataclasses import dataclass, field
from typing import Any

from shadowref.compiling.arrays import Watched
from shadowref.compiling.floats import Tape, Traced
from shadowref.compiling.state import State
from shadowref.core import Tensor
from shadowref.core.families import indices_of, step_of
from shadowref.core.origins import base_of
from shadowref.core.recording import recorder
from shadowref.core.signatures import Signature
from shadowref.core.tracking import updates
from shadowref.core.tracking.escapes import numpy_scalars
from shadowref.core.tracking.history import clock
from shadowref.core.tracking.notes import owner_of, region_of
from shadowref.planning.program import Wiring
from shadowref.planning.structure import template


@dataclass(eq=False)
class Buffer:
    """Memory that the call uses."""

    place: int
    signature: Signature
    #: Where it lay in the call that was watched.
    address: int
    is_temporary: bool = False
    is_written: bool = False
    #: The tensor, if it is pinned.
    tensor: Tensor | None = None
    #: What a temporary starts with, if it was made from a list.
    contents: Any = None


#: A tensor: the place of its buffer, its offset there in bytes, and its signature.
Part = tuple[int, int, Signature]


@dataclass
class Evaluation:
    """One evaluation, without its data."""

    backend: str
    operands: list[Part]
    results: list[Part]
    wiring: Wiring
    flows: list[Any]
    #: The places, among its nodes, of the scalars that came from NumPy.
    numpy_scalars: list[int]
    #: ``None`` if no one program ran it. Then ``roots`` are its templates.
    program: Any
    roots: list[Any]
    #: ``None`` for an assignment.
    cause: Any = None
    is_an_update: bool = False

    def parts(self) -> list[Part]:
        """List the tensors that it uses."""
        return self.operands + self.results


@dataclass
class Gradient:
    """One call of ``grad``, which each replay checks for cuts again."""

    wrt: list[tuple[str, Part]]
    leaves: list[Part]
    numpy_scalars: list[int]

    def parts(self) -> list[Part]:
        """List the tensors that it uses."""
        return [*self.leaves, *[part for _, part in self.wrt]]


@dataclass
class Summary:
    """What two calls must have in common."""

    shapes: list[Any] = field(default_factory=list)
    #: ``None`` stands for one that was computed from a float argument.
    numbers: list[str | None] = field(default_factory=list)

    def agrees_with(self, other: "Summary") -> bool:
        """Tell whether both calls did the same."""
        pairs = zip(self.numbers, other.numbers, strict=False)
        return self.shapes == other.shapes and all(
            a is None or b is None or a == b for a, b in pairs
        )


class Recorder:
    """While it is set as the ``recorder``, the core tells it what a call does."""

    def __init__(self, arguments: list[Tensor], tape: Tape, state: State) -> None:
        self.tape, self.summary = tape, Summary()
        #: The first reason that was found why a replay might be wrong.
        self.reason: str | None = None
        self.buffers: list[Buffer] = []
        self.statements: list[Evaluation | Gradient] = []
        #: What was assigned from expressions that are older than the call: a tensor,
        #: when its reader was built, and the targets.
        self.old_reads: list[tuple[Tensor, int, list[Any]]] = []
        #: For ``tying``: the bases that ``grad`` has differentiated for, and the pinned
        #: ones that it has met.
        self.wrt_bases: set[Tensor] = set()
        self.pinned_bases: set[Tensor] = set()

        self._began, self._handles_errors = clock.tick(), state.handles_errors
        #: By ``id``: the arguments and their views, which this keeps alive.
        self._arguments: dict[int, tuple[Tensor, Buffer]] = {}
        self._temporaries: dict[int, tuple[Any, Buffer]] = {}
        self._pinned: dict[tuple[Any, ...], Buffer] = {}
        self._state_owners = {id(owner_of(array)) for array in state.arrays}
        self._state_owners |= {id(_owner(tensor)) for tensor in state.tensors}
        #: The contents of each array that NumPy made inside the function, as a hash.
        self._hashes: dict[Buffer, int] = {}
        for tensor in arguments:
            self._arguments.setdefault(id(tensor), (tensor, self._buffer(tensor)))

    def _buffer(self, tensor: Tensor, /, **details: Any) -> Buffer:
        place = len(self.buffers)
        self.buffers.append(Buffer(place, tensor._sign(), tensor._address(), **details))
        return self.buffers[-1]

    # What the core reports.

    def doubt(self, reason: str) -> None:
        """Note why this call cannot be replayed. It carries on all the same."""
        self.reason = self.reason or reason

    def unwrapped(self, data: Any, dtype: Any) -> Any:
        """Return what ``Tensor(data, dtype)`` is to wrap, in place of a stand-in."""
        if type(data) is not Watched:
            return data
        if dtype is not None and dtype != data.dtype:
            data.report()
        return data._array

    def note_view(self, view: Tensor, parent: Tensor) -> None:
        """Two arguments may be views of one tensor, so its base would not tell."""
        if id(parent) in self._arguments:
            self._arguments[id(view)] = view, self._arguments[id(parent)][1]

    def note_temporary(self, tensor: Tensor, has_contents: bool = False) -> None:
        """Take down a tensor whose memory nothing else has."""
        if self.temporary(tensor) is None:
            contents = tensor._data.copy() if has_contents else None
            buffer = self._buffer(tensor, is_temporary=True, contents=contents)
            self._temporaries[id(tensor)] = weakref.ref(tensor), buffer

    def note_gradient(
        self, wrt: list[tuple[str, Tensor]], leaves: list[Tensor], scalars: list[int]
    ) -> None:
        """Take down the tensors that one call of ``grad`` has told apart."""
        variables = [(name, self.part(tensor)) for name, tensor in wrt]
        parts = list(map(self.part, leaves))
        self.statements.append(Gradient(variables, parts, scalars))
        for tensor in [*leaves, *[tensor for _, tensor in wrt]]:
            if self.buffers[self.part(tensor)[0]].tensor is not None:
                self.pinned_bases.add(base_of(tensor))
        self.wrt_bases.update(base_of(tensor) for _, tensor in wrt)

    def compute(
        self, request: Any, results: list[Tensor], cause: Any, targets: list[Any]
    ) -> None:
        """Fill fresh tensors, and take that down."""
        for result in results:
            self.note_temporary(result)
        self._run(request, results, None, targets).cause = cause

    def assign(self, request: Any, target: Tensor, is_an_update: bool) -> None:
        """Fill ``target``, and take that down."""
        region = region_of(target)
        self._run(request, [target], region, [region]).is_an_update = is_an_update

    # Taking it down.

    def _run(
        self, request: Any, results: list[Tensor], target: Any, targets: list[Any]
    ) -> Evaluation:
        operands = list(map(self.part, request.tensors))
        outputs = list(map(self.part, results))
        program = self._really_run(request, results, target)
        for place, _, _ in outputs:
            self._note_written(self.buffers[place])
        numbers = [self.tape.place_of(number) for number in request.numbers]
        wiring = Wiring([(p, offset) for p, offset, _ in operands + outputs], numbers)
        scalars = numpy_scalars(request.nodes)
        roots = template(request.roots) if program is None else []
        evaluation = Evaluation(
            *(request.backend, operands, outputs, wiring, request.flows, scalars),
            *(program, roots),
        )
        self.statements.append(evaluation)
        self._summarise(request, wiring)
        if targets and any(node._built_at < self._began for node in request.nodes):
            reads = updates.reads_of(request.roots[0])
            self.old_reads += [(t, at, targets) for t, at in reads if at < self._began]
        if self._handles_errors and any(map(indices_of, request.nodes)):
            self.doubt("it has a try statement, which might catch a bad index's error")
        return evaluation

    def _really_run(self, request: Any, results: list[Tensor], target: Any) -> Any:
        token = recorder.set(None)  # what a back end does is no part of the function
        try:
            return request.run(results, target)
        except BaseException:
            self.doubt("an evaluation inside it raised an error")
            raise
        finally:
            recorder.reset(token)

    def _summarise(self, request: Any, wiring: Wiring) -> None:
        kinds = [(type(e), e.shape, e.dtype, step_of(e)) for e in request.nodes]
        self.summary.shapes.append((request.backend, kinds, wiring.buffers))
        self.summary.numbers += [
            None if type(number) is Traced else repr(number)
            for number in request.numbers
        ]

    def _note_written(self, buffer: Buffer) -> None:
        buffer.is_written = True
        if buffer in self._hashes:
            self.doubt(
                "it assigns to an array that NumPy made inside it, and might read that "
                "again. Make it with sr.Tensor.zeros or sr.Tensor.empty"
            )

    def temporary(self, tensor: Tensor) -> Buffer | None:
        """Return the temporary that a tensor lies in, if it lies in one."""
        base = base_of(tensor)
        reference, buffer = self._temporaries.get(id(base), (lambda: None, None))
        return buffer if reference() is base else None

    def argument(self, tensor: Any) -> Buffer | None:
        """Return the argument that a tensor is, or is a view of."""
        return self._arguments.get(id(tensor), (None, None))[1]

    def part(self, tensor: Tensor) -> Part:
        """Say where a tensor lies."""
        buffer = self.argument(tensor) or self.temporary(tensor) or self._pin(tensor)
        return buffer.place, tensor._address() - buffer.address, tensor._sign()

    def _pin(self, tensor: Tensor) -> Buffer:
        key = id(base_of(tensor)), tensor._address(), tensor._sign().layout
        if key not in self._pinned:
            self._pinned[key] = self._buffer(tensor, tensor=tensor)
            if tensor.device == "cpu" and id(_owner(tensor)) not in self._state_owners:
                self._hashes[self._pinned[key]] = hash(tensor._data.tobytes())
        self._check_unchanged(self._pinned[key])
        return self._pinned[key]

    def _check_unchanged(self, buffer: Buffer) -> None:
        if buffer.tensor is None or buffer not in self._hashes:
            return
        if hash(buffer.tensor._data.tobytes()) != self._hashes[buffer]:
            self.doubt("NumPy changes an array after an expression has read it")

    def finish(self) -> None:
        """Make the last checks, once the function has returned."""
        for buffer in self._hashes:
            self._check_unchanged(buffer)


def _owner(tensor: Tensor) -> Any:
    return owner_of(tensor._data) if tensor.device == "cpu" else base_of(tensor)
