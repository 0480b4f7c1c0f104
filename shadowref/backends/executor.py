"""Running the planner's passes, in the same way on either fast back end."""

from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

from shadowref.backends.aliasing import can_write_directly
from shadowref.backends.planner import Pass, plan_passes
from shadowref.core import BackendError, DType, Exp, Shape, Tensor, reducers
from shadowref.core.indices import as_index
from shadowref.core.memory import overlap, same_elements


class Machine(Protocol):
    """What differs between the fast back ends. Arrays are theirs to define."""

    def empty(self, shape: Shape, dtype: DType) -> Any:
        """Allocate an array."""

    def load(self, tensor: Tensor) -> Any:
        """Return the array that holds a tensor's elements."""

    def prepare(self, node: Exp) -> None:
        """Raise ``BackendError`` if there is no kernel for ``node``."""

    def first_bad_index(self, array: Any, limit: int) -> Any:
        """Return the first element that is not in ``range(limit)``, or ``None``."""

    def run(self, step: Pass, arrays: dict[Exp, Any], out: Any, sign: int) -> None:
        """Compute a pass into ``out``, or with a ``sign``, add or subtract it."""

    def copy(self, out: Any, array: Any) -> None:
        """Copy an array into another that it does not overlap."""


def execute(
    machine: Machine, out: Any, root: Exp, target: Tensor | None = None
) -> None:
    """Fill the machine's array ``out``, which only the last pass writes to.

    ``target`` is the tensor that ``out`` stands for, if ``root`` might read it.
    """
    root, sign = (root, 0) if target is None else _without_accumulation(target, root)
    *earlier, last = passes = plan_passes(root)
    for step in passes:
        for node in step.fused:
            machine.prepare(node)
    arrays: dict[Exp, Any] = {}
    last_readers = {node: step for step in passes for node in step.inputs}

    def run(step: Pass, into: Any, sign: int = 0) -> Any:
        for node in step.inputs:
            if node not in arrays:
                assert isinstance(node, Tensor)
                arrays[node] = machine.load(node)
        _check_indices(machine, step, arrays)
        if step.root.size:
            view = into if step.out_axes is None else into.transpose(step.out_axes)
            machine.run(step, arrays, view, sign)
        for node in step.inputs:
            if last_readers[node] is step:  # so its memory can go
                del arrays[node]
        return into

    for step in earlier:
        arrays[step.root] = run(step, machine.empty(step.root.shape, step.root.dtype))
    if target is None or can_write_directly(last, target):
        run(last, out, sign)
    elif root.size:
        machine.copy(out, run(last, machine.empty(root.shape, root.dtype)))


def _without_accumulation(target: Tensor, root: Exp) -> tuple[Exp, int]:
    """Spot ``t + product`` going into ``t``, which BLAS does with no temporary."""
    if update := root._as_update():
        base, sign, term = update
        if (
            term._adds_in_place
            and (term.shape, term.dtype) == (root.shape, root.dtype)
            and isinstance(base, Tensor)
            and same_elements(base, target)
            and not any(
                isinstance(node, Tensor) and overlap(node, target)
                for node in plan_passes(term)[-1].inputs
            )
        ):
            return term, sign
    return root, 0


def _check_indices(machine: Machine, step: Pass, arrays: dict[Exp, Any]) -> None:
    for node in step.fused:
        for name, operand, limit in node._index_operands():
            bad = machine.first_bad_index(arrays[operand], limit)
            if bad is not None:
                as_index(bad, limit, node._label(), name)


def module_beside(node: Exp, name: str, backend: str) -> ModuleType:
    """Import the module ``name`` from the folder of ``node``'s class."""
    folder = type(node).__module__.rpartition(".")[0]
    if not folder.startswith("shadowref.expr."):
        raise BackendError(
            f"{type(node).__name__} is defined only by its _at method, so the "
            f"{backend!r} back end cannot run it. Use backend='reference'."
        )
    return import_module(f"{folder}.{name}")


def check_reducer(node: Exp, backend: str) -> None:
    """Refuse a reducer that exists only as a Python function."""
    reducer = vars(node).get("reducer")
    if reducer is not None and not reducers.is_built_in(reducer):
        raise BackendError(
            f"{node._label()} uses {reducer!r}, a Python function, so the {backend!r} "
            "back end cannot run it. Use backend='reference'."
        )
