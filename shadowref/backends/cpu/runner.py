"""The ``"cython"`` back end: turning a program's passes into a schedule of jobs.

Each expression's ``fast.pyx`` defines ``plan`` or ``launch``, as ``../passes.py`` says.
"""

import functools
from importlib import import_module
from types import ModuleType
from typing import Any

from shadowref.backends.cpu.runtime.extension import engine
from shadowref.backends.passes import PassBuilder
from shadowref.core import Exp, Placeholder
from shadowref.core.families import Indices
from shadowref.planning.graph import Step
from shadowref.planning.program import Executable, Extra, Program


@functools.cache
def _compiled(name: str) -> ModuleType:
    """Import an extension module only when it is needed, since it may be missing."""
    return import_module(f"shadowref.backends.cpu.{name}")


class Output(PassBuilder):
    """Where a kernel's elements go.

    A kernel gives ``save`` a plan of them, or ``produce`` a job that emits them. With
    no epilogue, it may instead write to ``leaf`` itself, or to each of ``leaves`` if it
    has several outputs.
    """

    backend, file_name = "cython", "fast"

    def __init__(self, step: Step, buffers: dict[int, Any], schedule: Any) -> None:
        def leaf(place: Placeholder) -> Any:
            leaf_in = _compiled("plans.view").leaf_in
            return leaf_in(buffers[place._buffer], place._layout, place._offset)

        super().__init__(step.work, {e: leaf(at) for e, at in step.inputs.items()})
        leaves = list(map(leaf, step.outs))
        self.leaf, self.leaves = leaves[0], self._by_name(leaves)
        self._schedule = schedule

    def produce(self, producer: Any) -> None:
        """Add a ``Producer``, whose spans go through the epilogue as it emits them."""
        producer.finish(self.epilogue(producer.result), self.leaf)

    def check(self, plan: Any, indices: Indices, function: str) -> None:
        job = _compiled("plans.indices").CheckIndices
        self._schedule.add(job(plan, indices.valid, (function, indices.name)))

    def empty(self, node: Exp) -> Any:
        return _compiled("plans.view").constant(0, node.dtype, 0)

    def store(self, plan: Any) -> None:
        _compiled("plans.save").save(plan, self.leaf)


class Processor:
    """Builds schedules."""

    packs = True

    def __init__(self) -> None:
        engine()

    def build(self, program: Program) -> Executable:
        """Make a program ready to run."""
        first, _ = _scheduled(program)
        program.table_bytes = first.table_bytes
        executable: Executable = _compiled("runtime.schedule").Executable(
            first, lambda: _scheduled(program)[0]
        )
        return executable

    def extras(self, program: Program) -> list[list[Extra]]:
        """List the temporaries that each pass makes for itself."""
        whole_copy = _compiled("plans.save").ROW_ORDER
        return [
            [Extra(t.purpose, t.dtype, t.size, t.purpose == whole_copy) for t in own]
            for own in _scheduled(program)[1]
        ]


def _scheduled(program: Program) -> tuple[Any, list[list[Any]]]:
    schedule = _compiled("runtime.schedule").Schedule(len(program.given))
    return schedule, schedule.build(lambda: _add_steps(program, schedule))


def _add_steps(program: Program, schedule: Any) -> list[list[Any]]:
    buffers: dict[int, Any] = dict(enumerate(schedule.given))
    extras = []
    for step in program.steps:
        for out in step.outs:
            if out._buffer not in buffers:
                buffers[out._buffer] = schedule.allocate(out.size, out.dtype, "a pass")
        before = len(schedule.temporaries)
        Output(step, buffers, schedule).add()
        extras.append(schedule.temporaries[before:])
        for buffer in extras[-1] + [buffers[number] for number in step.spent]:
            schedule.release(buffer)
    return extras


#: Returns the one ``Processor``.
machine = functools.cache(Processor)


def check() -> None:
    """Raise ``BackendError`` if the extension modules are not built."""
    machine()
