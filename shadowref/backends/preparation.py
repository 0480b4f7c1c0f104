"""Running the part of a program that depends only on constants, and keeping it."""

from typing import Any

import numpy as np

from shadowref.core import Exp, Tensor, constants, late
from shadowref.core.allocation import host_empty
from shadowref.core.symbols import Symbol
from shadowref.planning.program import Executable, Machine, Program, Wiring, program_of
from shadowref.planning.structure import scan


def executable_of(program: Program, machine: Machine) -> Executable:
    """Make a program ready to run, with whatever must be prepared for it."""
    main = machine.build(program)
    return _Prepared(program.prepared, machine, main) if program.prepared else main


class _Prepared:
    """Finds or computes the prepared arrays, and adds their addresses to a run's."""

    def __init__(self, roots: list[Exp], machine: Machine, main: Executable) -> None:
        structure, leaves, self._numbers, _ = scan(roots)
        self._roots, self._main = roots, main
        self._leaves: list[Any] = leaves
        self._preparation = machine.build(program_of(roots, roots[0].device))
        # Other programs, as for other batch sizes, share what is prepared alike.
        self._name = _Name((machine, *structure))

    def run(
        self, addresses: list[int], numbers: list[Any], wiring: Wiring | None = None
    ) -> None:
        if wiring is not None:
            addresses, numbers = wiring.picked(addresses, numbers)
        read = [addresses[leaf._buffer] + leaf._offset for leaf in self._leaves]
        used = [numbers[n._place] if type(n) is Symbol else n for n in self._numbers]
        key = (self._name, *read, *map(_identity, used))
        form = constants.forms.get(key) or self._prepare(key, read, used)
        self._main.run(addresses + form.addresses, numbers)

    def _prepare(self, key: Any, read: list[int], numbers: list[Any]) -> constants.Form:
        arrays = list(map(_empty_like, self._roots))
        self._preparation.run(read + [array._address() for array in arrays], numbers)
        held = [a for a, leaf in zip(read, self._leaves, strict=True) if leaf.size]
        return constants.keep(key, arrays, held)


class _Name(tuple[Any, ...]):
    """A long tuple that is hashed only once."""

    def __init__(self, items: tuple[Any, ...]) -> None:
        self._hash = hash(items)

    def __hash__(self) -> int:
        return self._hash


def _identity(number: Any) -> tuple[type, bytes]:
    """Unlike ``==``, this tells 0 from -0, and finds a NaN again."""
    return type(number), np.asarray(number).tobytes()


def _empty_like(node: Exp) -> Tensor:
    allocate = host_empty if node.device == "cpu" else late.cuda().device_empty
    return Tensor._of(allocate(node.shape, node.dtype), node.device)
