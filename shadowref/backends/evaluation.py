"""From ``eval``, ``evaluate`` and the savers to a back end.

An evaluation scans its expressions, looks up the program of their structure, runs it on
their tensors and numbers, and notes what it read and wrote. ``setup.py`` compiles this
module.
"""

from typing import Any

import numpy as np

from shadowref.backends import selection
from shadowref.backends.preparation import executable_of
from shadowref.core import Exp, Tensor, late, ops
from shadowref.core.allocation import SMALL_SIZE, host_empty
from shadowref.core.recording import recorder
from shadowref.core.shortcuts import address_of, instance
from shadowref.core.tracking import escapes, notes, updates
from shadowref.core.tracking.flows import flows_into
from shadowref.core.tracking.history import clock
from shadowref.core.tracking.notes import ASSIGNMENT, EVALUATION
from shadowref.planning import cache
from shadowref.planning.program import collector_paused, program_of
from shadowref.planning.structure import scan, substituted

# Looked up once, since each lookup is a part of a small evaluation that shows.
_op_being_written, _recorder = ops._being_written.get, recorder.get
_chosen, _defaults = selection.chosen.get, selection.DEFAULTS
_empty, _programs, _numpy = np.empty, cache.programs, escapes.numpy


class Request:
    """Some expressions of one device, scanned, and the back end to compute them."""

    def __init__(self, roots: list[Exp], backend: str | None, device: str) -> None:
        if _op_being_written():
            ops.refuse_evaluation_inside_an_op()
        self.roots = roots
        self.backend = (_chosen() or _defaults[device]) if backend is None else backend
        self.structure, self.tensors, self.numbers, self.nodes = scan(roots)
        self.regions = [notes.region_of(tensor) for tensor in self.tensors]
        #: What flows into each root. It is known once they have run.
        self.flows: list[Any] = None  # type: ignore[assignment]
        self._marks = self._checked_marks() if clock.has_marks else None

    def _checked_marks(self) -> Any:
        for node in self.nodes:
            if node._mark is not None:
                return updates.check_marks(self.roots)
        return None

    def check_assignment(self, targets: list[Any]) -> None:
        """Refuse to assign a root that an update has overtaken."""
        oldest = clock.now
        for node in self.nodes:
            oldest = min(oldest, node._built_at)
        if oldest < clock.last_update:
            updates.check_assignment(self.roots[0], self.tensors, oldest, targets)

    def run(self, results: list[Tensor], target: Any) -> Any:
        """Fill ``results``. Return the program that did so, if one did it alone."""
        name = self.backend
        machine = (selection._working.get(name) or selection.load(name)).machine()
        if self.roots[0]._device != "cuda" and results[0]._device != "cuda":
            if machine is not None:
                return self.run_program(machine, results, target)
            selection.load(name).assign(results, self.roots)
        elif name == "cuda":
            with late.cuda().fenced(self.tensors + results):
                return self.run_program(machine, results, target)
        else:
            self._run_on_the_host(results, target)
        self.flows = flows_into(self.roots, self.tensors, self.nodes)
        return None

    def run_program(self, machine: Any, results: list[Tensor], target: Any) -> Any:
        """Fill fresh ``results``, or the one at the region ``target``."""
        addresses = [region.address for region in self.regions]
        key = self.structure[:]
        key.append(results[0]._device)
        key.append(machine)
        if target is None:
            for result in results:
                addresses.append(_address(result))
        else:
            addresses.append(target.address)
            key.append(target.signature)
            for region in self.regions:
                key.append(region.relation(target))
        entry = _programs.get(tuple(key)) or self._planned(
            machine, key, results, target
        )
        _, executable, self.flows, signatures = entry
        executable.run(addresses, self.numbers)
        for place in range(len(results)):
            results[place].__dict__["_signature"] = signatures[place]
        return executable

    def _planned(
        self, machine: Any, key: list[Any], results: list[Tensor], target: Any
    ) -> Any:
        layout = None if target is None else target.signature.layout
        relations = key[len(self.structure) + 3 :]
        with collector_paused(len(self.nodes)):
            program = program_of(
                self.roots, results[0].device, layout, relations, packs=machine.packs
            )
            executable = executable_of(program, machine)  # it may refuse
            flows = flows_into(self.roots, self.tensors, self.nodes)
        entry = program, executable, flows, [result._sign() for result in results]
        cache.keep(tuple(key), entry)
        return entry

    def _run_on_the_host(self, results: list[Tensor], target: Any) -> None:
        """Copy device tensors for a back end that cannot reach them, and back."""
        staged = [_host_result(root) for root in self.roots]
        if selection.machine(self.backend) is None:  # it fetches only what it reads
            selection.load(self.backend).assign(staged, self.roots)
        else:
            copies = [tensor.to("cpu") for tensor in self.tensors]
            roots = substituted(self.roots, copies, self.numbers)
            run_program(selection.machine(self.backend), roots, staged, are_fresh=True)
        for result, values in zip(results, staged, strict=True):
            Request([values], "cuda", "cuda").run([result], target)

    def finish(self) -> Any:
        """Note that the roots have been evaluated. Return their scalars' sources."""
        if self._marks is not None:
            updates.note_evaluated(self._marks)
        for root in self.roots:
            root.__dict__["_is_evaluated"] = True
        if _numpy.source is None:
            return None
        return {n: e._source for n, e in enumerate(self.nodes) if e._source is not None}


def evaluated(root: Exp, backend: str | None) -> Tensor:
    """Compute one expression into a fresh tensor."""
    return compute([root], backend, EVALUATION)[0]


def compute(
    roots: list[Exp], backend: str | None, cause: Any, bound_for: Any = ()
) -> list[Tensor]:
    """Compute expressions of one device into fresh tensors.

    ``bound_for`` has the regions to which the one result is going to be assigned.
    """
    device = roots[0]._device or "cpu"
    request = Request(roots, backend, device)
    if bound_for:
        request.check_assignment(bound_for)
    if device == "cpu":
        results = [_host_result(root) for root in roots]
    else:
        results = [Tensor._allocate(root.shape, root.dtype, device) for root in roots]
    recording = _recorder()
    if recording is None:
        request.run(results, None)
    else:
        recording.compute(request, results, cause, bound_for)
    scalars = request.finish()
    notes.note_results(results, request.flows, request.regions, scalars, cause)
    return results


def assign(
    target: Tensor, root: Exp, backend: str | None, is_an_update: Any = None
) -> Tensor:
    """Compute ``root`` into a tensor of its shape and dtype.

    By default it counts as an update if ``root`` reads ``target``.
    """
    request = Request([root], backend, target._device or "cpu")
    region = notes.region_of(target)
    request.check_assignment([region])
    if is_an_update is None:
        is_an_update = notes.is_update(request.regions, region)
    recording = _recorder()
    if recording is None:
        request.run([target], region)
    else:
        recording.assign(request, target, is_an_update)
    scalars = request.finish()
    source = notes.source_of(
        request.flows[0], request.regions, scalars, ASSIGNMENT, region
    )
    notes.note_write(target, region, source, is_an_update)
    return target


def run_program(
    machine: Any, roots: list[Exp], results: list[Tensor], are_fresh: bool
) -> None:
    """Fill ``results`` on a machine that reaches every tensor, and note nothing."""
    target = None if are_fresh else notes.region_of(results[0])
    Request(roots, None, results[0].device).run_program(machine, results, target)


def _host_result(root: Exp) -> Tensor:
    shape, dtype, size = root.shape, root.dtype, root.size
    allocate = _empty if 0 < size < SMALL_SIZE else host_empty
    attributes = {
        "_data": allocate(shape, dtype),
        "_device": "cpu",
        "dtype": dtype,
        "shape": shape,
        "size": size,
        # These are filled in soon, and a dict is slow to grow.
        "_signature": None,
        "_source": None,
    }
    return instance(Tensor, attributes)  # type: ignore[no-any-return]


def _address(tensor: Tensor) -> int:
    return address_of(tensor._data) if tensor._device == "cpu" else tensor._address()
