"""``Program``: passes, and where in memory each one reads and writes.

A program holds no address and no number. Its memory is *buffers*, which are numbered:
first the tensors that it reads, then its results, and then its temporaries. A caller
gives the addresses of all but the temporaries, each time that it runs.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, cast

from shadowref.backends.planning import rewrites
from shadowref.backends.planning.aliasing import Aliasing
from shadowref.backends.planning.ordering import in_memory_order
from shadowref.backends.planning.passes import Pass, copying, plan_passes
from shadowref.backends.planning.structure import scan
from shadowref.core import DType, Exp, Placeholder
from shadowref.core.layout import Layout, dense_layout


class Step(NamedTuple):
    """A pass, with its memory."""

    work: Pass
    #: Where each of its inputs lies.
    inputs: dict[Exp, Placeholder]
    #: Where its root's elements go, in row-major order.
    out: Placeholder


class Extra(NamedTuple):
    """A temporary that a back end needs inside one pass."""

    purpose: str
    dtype: DType
    size: int
    #: Whether it is a whole operand, and so takes a trip through memory of its own.
    is_a_pass: bool


class Wiring(NamedTuple):
    """Where a program's arguments are, in the longer lists that ``compile`` keeps."""

    #: For each buffer, the place of an address, and an offset from it in bytes.
    buffers: list[tuple[int, int]]
    #: For each number, its place.
    numbers: list[int]


class Executable(Protocol):
    """A program that one back end has made ready. Any threads may run it at once."""

    def run(
        self, addresses: list[int], numbers: list[Any], wiring: Wiring | None = None
    ) -> None:
        """Fill the results. Bad indices are refused before any is written."""


class Machine(Protocol):
    """What a fast back end does with a program. Neither method computes any of it."""

    def build(self, program: "Program") -> Executable:
        """Make it ready to run, or raise ``BackendError`` if a node has no kernel."""

    def extras(self, program: "Program") -> list[list[Extra]]:
        """List the temporaries that each pass makes for itself."""


class Program:
    """Computes some templates into fresh memory on ``device``, or one into a target.

    With a ``target``, ``relations`` says how each tensor lies against it.
    """

    def __init__(
        self,
        roots: Sequence[Exp],
        device: str,
        target: Layout | None = None,
        relations: Sequence[int] = (),
    ) -> None:
        _, tensors, _, nodes = scan(roots)
        #: The layout of each buffer that the caller gives.
        self.given: list[Layout] = [tensor._sign().layout for tensor in tensors]
        self.given += [target or dense_layout(e.shape, e.dtype, device) for e in roots]
        self._temporary_numbers = itertools.count(len(self.given))
        #: A measure of the memory that it takes.
        self.size = len(nodes)
        self.steps: list[Step] = []
        self._device, self._first_result = device, len(tensors)
        self._stored: dict[Exp, Placeholder] = {}
        if target is None:
            passes = rewrites.write_through_views(plan_passes(roots))
        else:
            passes = _passes_into_target(roots[0], Aliasing(tensors, relations))
        #: As they were planned. A step may walk the axes of one in another order.
        self.passes = passes
        for work in passes:
            self._add(work)

    def spent(self) -> list[list[int]]:
        """List for each step the temporaries that no later step reads."""
        last_readers = {
            place._buffer: number
            for number, step in enumerate(self.steps)
            for place in step.inputs.values()
        }
        spent: list[list[int]] = [[] for _ in self.steps]
        for buffer, number in last_readers.items():
            if buffer >= len(self.given):
                spent[number].append(buffer)
        return spent

    def _add(self, work: Pass) -> None:
        # What is not stored is a placeholder already.
        inputs = {n: self._stored.get(n, cast(Placeholder, n)) for n in work.inputs}
        out = self._stored[work.gives] = self._buffer_for(work)
        if work.epilogue.views is not None:
            out = out._transposed(work.epilogue.axes)
        self.steps.append(Step(*in_memory_order(work, inputs, out)))

    def _buffer_for(self, work: Pass) -> Placeholder:
        if work.result is not None:
            buffer = self._first_result + work.result
            return Placeholder(buffer, self.given[buffer])
        layout = dense_layout(work.gives.shape, work.gives.dtype, self._device)
        return Placeholder(next(self._temporary_numbers), layout)


def _passes_into_target(root: Exp, aliasing: Aliasing) -> list[Pass]:
    """Only the last pass writes the target, so a refusal leaves it untouched."""
    if passes := rewrites.accumulate_in_place(root, aliasing):
        return passes
    *earlier, last = passes = rewrites.write_through_views(plan_passes([root]))
    if aliasing.allows_writing(last):
        return passes
    aside = replace(last, result=None, reason="it reads what it is to overwrite")
    return [*earlier, aside, copying(last.gives, result=0)]
