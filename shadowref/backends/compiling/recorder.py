"""``Recorder``: what stands in for the back end while ``compile`` calls a function."""

import weakref
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from shadowref.backends import selection
from shadowref.backends.planning.program import Wiring
from shadowref.backends.planning.structure import scan, template
from shadowref.core import DType, Exp, Placeholder, Shape, Tensor
from shadowref.core.origins import base_of, origin_of_view
from shadowref.core.signatures import Signature
from shadowref.core.symbols import Tape

#: The most elements of a closed-over tensor that are watched for NumPy's writes.
_WATCHED_SIZE = 2**12


@dataclass(eq=False)
class Memory:
    """A buffer of a recording: an argument, a closed-over tensor, or a local."""

    #: Its place in a replay's list of addresses.
    place: int
    signature: Signature
    #: The tensor, if the function closes over it.
    tensor: Tensor | None = None
    #: Whether each replay allocates it.
    is_local: bool = False
    is_written: bool = False
    #: What a small closed-over tensor held when it was first used.
    contents: bytes | None = None

    def has_changed(self) -> bool:
        """Tell whether it is known to hold something else now."""
        if self.tensor is None or self.contents is None:
            return False
        return bool(self.tensor._data.tobytes() != self.contents)


@dataclass(eq=False)
class _Handle:
    """What placeholders know a memory by. It dies with the last of them."""

    memory: Memory


@dataclass
class Statement:
    """One evaluation, without its data."""

    backend: str
    structure: list[Any]
    roots: list[Exp]
    #: The signatures of its tensors, and then of its results.
    signatures: list[Signature]
    wiring: Wiring
    are_fresh: bool


class Recorder:
    """Takes down each evaluation in place of running it."""

    def __init__(self) -> None:
        self.tape = Tape()
        self.memories: list[Memory] = []
        self.statements: list[Statement] = []
        self._closed_over: dict[tuple[int, Signature], Memory] = {}
        #: The locals that some tensor or expression still refers to.
        self.live_locals: weakref.WeakSet[_Handle] = weakref.WeakSet()
        #: For ``tying``: the tensors that the arguments are views of, those that
        #: ``grad`` has differentiated for, and those that it has met in closures.
        self.argument_bases: list[Tensor] = []
        self.wrt_bases: set[Tensor] = set()
        self.closed_over_bases: set[Tensor] = set()

    def _memory(self, signature: Signature, **details: Any) -> Memory:
        self.memories.append(Memory(len(self.memories), signature, **details))
        return self.memories[-1]

    def argument(self, tensor: Tensor) -> Placeholder:
        """Return what the function gets in place of an array. Call this first."""
        handle = _Handle(self._memory(tensor._sign()))
        stand_in = Placeholder(handle, tensor._sign().layout, 0, tensor._is_writeable())
        stand_in._set(_origin=origin_of_view(tensor, (...,)))  # one tensor, to `grad`
        self.argument_bases.append(base_of(tensor))
        return stand_in

    def note_gradient(self, wrt: Collection[Tensor], read: Collection[Tensor]) -> None:
        """Take down the tensors that one call of ``grad`` has told apart."""
        bases = map(base_of, wrt)
        self.wrt_bases.update(b for b in bases if not isinstance(b, Placeholder))
        real = (t for t in (*wrt, *read) if not isinstance(t, Placeholder))
        self.closed_over_bases.update(map(base_of, real))

    def allocate(self, shape: Shape, dtype: DType, device: str) -> Placeholder:
        """Stand in for ``Tensor.empty``."""
        signature = Placeholder.dense(None, shape, dtype, device)._sign()
        self.live_locals.add(handle := _Handle(self._memory(signature, is_local=True)))
        return Placeholder(handle, signature.layout)

    def add(
        self, roots: list[Exp], results: list[Tensor], backend: str, are_fresh: bool
    ) -> None:
        """Stand in for ``evaluation.run``."""
        selection.load(backend)
        structure, tensors, numbers, _ = scan(roots)
        places = [self.place_of(tensor) for tensor in tensors + results]
        for place, _ in places[len(tensors) :]:
            self.memories[place].is_written = True
        wiring = Wiring(places, [self.tape.place_of(number) for number in numbers])
        signatures = [tensor._sign() for tensor in tensors + results]
        self.statements.append(
            Statement(
                backend, structure, template(roots), signatures, wiring, are_fresh
            )
        )

    def place_of(self, tensor: Tensor) -> tuple[int, int]:
        """Return the place of a tensor's memory, and its offset in that."""
        if not isinstance(tensor, Placeholder):
            key = tensor._address(), tensor._sign()
            if key not in self._closed_over:
                # A tensor of our own, so that only we refer to it.
                own = Tensor._of(tensor._data, tensor.device)
                memory = self._closed_over[key] = self._memory(own._sign(), tensor=own)
                if own.device == "cpu" and own.size <= _WATCHED_SIZE:
                    memory.contents = own._data.tobytes()
            return self._closed_over[key].place, 0
        memory = tensor._buffer.memory
        if self.memories[memory.place : memory.place + 1] != [memory]:
            raise TypeError(
                "compile: the function keeps a tensor from one call for the next, "
                "which a replay cannot do. Make that tensor outside the function, and "
                "update it in place, as in state[...] = new."
            )
        return memory.place, tensor._offset
