"""The ``"cython"`` back end: turning a program's passes into a schedule of jobs.

Each expression's ``fast.pyx`` has a function ``plan(node, *operands)``, which takes its
operands' plans and returns its own. A pass nests them, and saves the top one.
"""

import functools
from importlib import import_module
from typing import Any

from shadowref.backends.cpu.runtime.extension import engine
from shadowref.backends.folders import module_beside
from shadowref.backends.planning.program import Executable, Extra, Program, Step
from shadowref.core import Exp, Placeholder

_PACKAGE = "shadowref.backends.cpu"
#: About what the plans of one node take, which is the unit of a program's size.
_NODE_BYTES = 2**12


class Processor:
    """Builds schedules. It loads the extension modules, which may be missing."""

    def __init__(self) -> None:
        engine()
        self._schedule = import_module(f"{_PACKAGE}.runtime.schedule")
        self._view, self._save, self._indices = (
            import_module(f"{_PACKAGE}.plans.{name}")
            for name in ("view", "save", "indices")
        )

    def build(self, program: Program) -> Executable:
        """Make a program ready to run."""
        first, _ = self._scheduled(program)
        program.size += first.table_bytes // _NODE_BYTES
        executable: Executable = self._schedule.Executable(
            first, lambda: self._scheduled(program)[0]
        )
        return executable

    def extras(self, program: Program) -> list[list[Extra]]:
        """List the temporaries that each pass makes for itself."""
        return [
            [
                Extra(t.purpose, t.dtype, t.size, t.purpose == self._save.ROW_ORDER)
                for t in temporaries
            ]
            for temporaries in self._scheduled(program)[1]
        ]

    def _scheduled(self, program: Program) -> tuple[Any, list[list[Any]]]:
        schedule = self._schedule.Schedule(len(program.given))
        return schedule, schedule.build(lambda: self._add_steps(program, schedule))

    def _add_steps(self, program: Program, schedule: Any) -> list[list[Any]]:
        buffers: dict[int, Any] = dict(enumerate(schedule.given))
        extras = []
        for step, spent in zip(program.steps, program.spent(), strict=True):
            out = step.out
            if out._buffer not in buffers:
                buffers[out._buffer] = schedule.allocate(out.size, out.dtype, "a pass")
            before = len(schedule.temporaries)
            self._add_pass(step, buffers, schedule)
            extras.append(schedule.temporaries[before:])
            for buffer in extras[-1] + [buffers[number] for number in spent]:
                schedule.release(buffer)
        return extras

    def _add_pass(self, step: Step, buffers: dict[int, Any], schedule: Any) -> None:
        def leaf(place: Placeholder) -> Any:
            return self._view.leaf_in(
                buffers[place._buffer], place._layout, place._offset
            )

        plans = {node: leaf(place) for node, place in step.inputs.items()}
        work = step.work
        folders = {node: module_beside(node, "fast", "cython") for node in work.fused}
        for node in work.fused:
            self._check_indices(node, plans, schedule)
        if not work.root.size:
            return
        layer = None
        for node in work.fused:
            if node.size == 0:  # so that no folder has to think about it
                plans[node] = self._view.constant(0, node.dtype, 0)
                continue
            operands = node._with_gaps([plans[operand] for operand in node._operands])
            plans[node] = folders[node].plan(node, *operands)
            writes_itself = node._takes_epilogue and node is work.root
            if node._takes_maps and not writes_itself:
                layer, plans[node] = plans[node], plans[node].result
        if layer is not None:
            layer.finish(plans[work.root], leaf(step.out))
        elif hasattr(plans[work.root], "write"):  # it cannot be read a span at a time
            plans[work.root].write(leaf(step.out), work.epilogue.sign)
        else:
            self._save.save(plans[work.root], leaf(step.out))

    def _check_indices(self, node: Exp, plans: dict[Exp, Any], schedule: Any) -> None:
        for name, operand, limit in node._index_operands():
            if operand.size:
                valid, names = range(node._lowest_index, limit), (node._label(), name)
                schedule.add(self._indices.CheckIndices(plans[operand], valid, names))


#: Returns the one ``Processor``.
machine = functools.cache(Processor)


def check() -> None:
    """Raise ``BackendError`` if the extension modules are not built."""
    machine()
