"""From ``eval``, ``evaluate`` and the savers to a back end.

An evaluation scans its expressions, looks up the program of their structure, and runs
it on their tensors and numbers. ``setup.py`` compiles this module.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shadowref.backends import selection
from shadowref.backends.planning import cache
from shadowref.backends.planning.aliasing import relation
from shadowref.backends.planning.program import Executable, Machine, Program
from shadowref.backends.planning.structure import scan, substituted, template
from shadowref.core import Exp, Tensor, late, ops
from shadowref.core.allocation import SMALL_SIZE, host_empty
from shadowref.core.shortcuts import address_of, instance
from shadowref.core.signatures import Signature
from shadowref.core.symbols import recorder

# Looked up once, since each lookup is a part of a small evaluation that shows.
_op_being_written, _recorder = ops._being_written.get, recorder.get
_chosen, _defaults = selection.chosen.get, selection.DEFAULTS
_empty, _programs = np.empty, cache.programs


def assign(target: Tensor | None, root: Exp, backend: str | None) -> Tensor:
    """Compute ``root`` into a tensor of its shape and dtype, or into a fresh one."""
    return compute([root], backend, target)[0]


def compute(
    roots: list[Exp], backend: str | None, target: Tensor | None = None
) -> list[Tensor]:
    """Compute expressions of one device into fresh tensors, or one into ``target``."""
    if _op_being_written():
        ops.refuse_evaluation_inside_an_op()
    device = (roots[0] if target is None else target)._device or "cpu"
    name = (_chosen() or _defaults[device]) if backend is None else backend
    recording = _recorder()
    if target is not None:
        results = [target]
    elif recording is None and device == "cpu":
        results = [_host_result(root) for root in roots]
    else:
        results = [Tensor._allocate(root.shape, root.dtype, device) for root in roots]
    if recording is None:
        run(roots, results, name, target is None)
    else:
        recording.add(roots, results, name, target is None)
    return results


def _host_result(root: Exp) -> Tensor:
    shape, dtype, size = root.shape, root.dtype, root.size
    allocate = _empty if 0 < size < SMALL_SIZE else host_empty
    attributes = {
        "_data": allocate(shape, dtype),
        "_device": "cpu",
        "dtype": dtype,
        "shape": shape,
        "size": size,
    }
    return instance(Tensor, attributes)  # type: ignore[no-any-return]


def run(roots: list[Exp], results: list[Tensor], name: str, are_fresh: bool) -> None:
    """Fill ``results`` on the back end ``name``."""
    machine = (selection._working.get(name) or selection.load(name)).machine()
    if roots[0]._device != "cuda" and results[0]._device != "cuda":
        if machine is None:
            selection.load(name).assign(results, roots)
        else:
            run_program(machine, roots, results, are_fresh)
    elif name == "cuda":
        with late.cuda().fenced([*scan(roots)[1], *results]):
            run_program(machine, roots, results, are_fresh)
    else:
        _run_on_the_host(roots, results, name)


def run_program(
    machine: Any, roots: list[Exp], results: list[Tensor], are_fresh: bool
) -> None:
    """Fill ``results``, which ``machine`` can reach, as can the tensors."""
    structure, tensors, numbers, _ = scan(roots)
    addresses = [_address(tensor) for tensor in tensors + results]
    target, relations = None, []
    if not are_fresh:
        target, address = results[0]._sign(), addresses[-1]
        for place, tensor in enumerate(tensors):
            distance = address - addresses[place]
            relations.append(relation(tensor._signature, target, distance))
    device = results[0]._device
    executable(machine, structure, roots, device, target, relations).run(
        addresses, numbers
    )


def _address(tensor: Tensor) -> int:
    return address_of(tensor._data) if tensor._device == "cpu" else tensor._address()


def executable(
    machine: Machine,
    structure: list[Any],
    roots: Sequence[Exp],
    device: Any,
    target: Signature | None,
    relations: list[int],
) -> Executable:
    """Return the program of ``roots``, ready to run. It is planned if it is new."""
    key = (*structure, device, target, *relations)
    entry = _programs.get(key)
    if entry is None:
        layout = None if target is None else target.layout
        program = Program(template(roots), device, layout, relations)
        entry = program, {machine: machine.build(program)}  # which may refuse it
        cache.keep(key, entry)
    program, executables = entry
    if machine not in executables:
        executables[machine] = machine.build(program)
    return executables[machine]


def _run_on_the_host(roots: list[Exp], results: list[Tensor], name: str) -> None:
    """Copy device tensors to a back end that cannot reach them, and results back."""
    _, tensors, numbers, _ = scan(roots)
    staged = [_host_result(root) for root in roots]
    machine = selection.machine(name)
    if machine is None:  # the reference fetches only the elements that it reads
        selection.load(name).assign(staged, roots)
    else:
        copies = [tensor.to("cpu") for tensor in tensors]
        run_program(machine, substituted(roots, copies, numbers), staged, True)
    for result, values in zip(results, staged, strict=True):
        run([values], [result], "cuda", False)
