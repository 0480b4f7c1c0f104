"""A program as this back end runs it: a list of commands, such as kernel launches.

Each launch's arguments are packed once, when the program is built. A run only writes
its addresses and numbers into a copy of those bytes.
"""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from shadowref.backends.cuda.array import DeviceArray, Slot
from shadowref.backends.cuda.composition import entry_name
from shadowref.backends.cuda.cublas import Matrices
from shadowref.backends.cuda.device import MAX_ARGUMENTS
from shadowref.backends.cuda.memory import upload
from shadowref.backends.cuda.modules import Modules, module_key
from shadowref.backends.cuda.structs import Number, Struct
from shadowref.planning.program import Wiring

_write_address = struct.Struct("<Q").pack_into
_BYTE = np.dtype(np.uint8)


class Run:
    """What one run of a program has. Threads each have their own."""

    __slots__ = ("addresses", "device", "held", "modules", "numbers")

    def __init__(
        self, modules: Modules, addresses: list[int], numbers: list[Any]
    ) -> None:
        self.modules, self.device = modules, modules.device
        self.addresses, self.numbers = addresses, numbers
        #: The temporaries that exist now, by slot.
        self.held: dict[int, Any] = {}

    def placed(self, array: DeviceArray) -> DeviceArray:
        """Return an array with its address in this run."""
        if not isinstance(array.owner, Slot):
            return array
        address = self.addresses[array.owner] + array.address
        return DeviceArray(address, array.shape, array.strides, array.dtype, None)


class Command(Protocol):
    """One thing that a run does."""

    def __call__(self, run: Run, /) -> None: ...


def allocating(slot: int, size: int) -> Command:
    """Return the command that makes a temporary."""

    def allocate(run: Run) -> None:
        buffer = run.held[slot] = run.device.allocate(size)
        run.addresses[slot] = buffer.address

    return allocate


def releasing(slot: int) -> Callable[[Run], Any]:
    """Return the command that lets go of one."""
    return lambda run: run.held.pop(slot, None)


class Launch:
    """Starts ``kernel``, which is compiled with its ``family`` when it first runs."""

    def __init__(
        self, kernel: Struct, family: list[Struct], bits: int, blocks: int
    ) -> None:
        self.family, self.bits, self._blocks = family, bits, blocks
        self._key, self._name = module_key(family, bits), entry_name(family, kernel)
        self._arguments, blanks = kernel.packed(bits)
        self._pointers = [
            (at, int(blank.owner), blank.address)
            for at, blank in blanks
            if isinstance(blank, DeviceArray)
        ]
        self._numbers = [(at, n) for at, n in blanks if isinstance(n, Number)]

    def __call__(self, run: Run) -> None:
        arguments, addresses = bytearray(self._arguments), run.addresses
        for at, slot, offset in self._pointers:
            _write_address(arguments, at, addresses[slot] + offset)
        for at, number in self._numbers:
            value = number.value_in(run.numbers).tobytes()
            arguments[at : at + len(value)] = value
        module = run.modules.get(self._key, self.family, self.bits)
        if len(arguments) > MAX_ARGUMENTS:  # the entry point takes their address
            uploaded = upload(run.device, np.frombuffer(arguments, _BYTE), _BYTE)
            arguments = bytearray(uploaded.address.to_bytes(8, "little"))
        run.device.launch(module, self._name, bytes(arguments), self._blocks)


class Gemm(NamedTuple):
    """Has cuBLAS store ``scale * lhs @ rhs``, or add it with a ``sign``."""

    lhs: Matrices
    rhs: Matrices
    out: DeviceArray
    extents: tuple[int, int, int, int]
    scale: Number | np.generic
    sign: int

    def __call__(self, run: Run) -> None:
        lhs, rhs = [
            Matrices(run.placed(m.memory), *m[1:]) for m in (self.lhs, self.rhs)
        ]
        scale = self.scale
        alpha = float(
            scale.value_in(run.numbers) if isinstance(scale, Number) else scale
        )
        alpha, beta = alpha * (self.sign or 1), abs(self.sign)
        run.device.blas.gemm(lhs, rhs, run.placed(self.out), self.extents, alpha, beta)


class Commands:
    """A program's ``Executable``. It does not change as it runs."""

    def __init__(self, modules: Modules, commands: list[Command], spare: int) -> None:
        self._modules, self.commands = modules, commands
        self._temporaries = [0] * spare

    def run(
        self, addresses: list[int], numbers: list[Any], wiring: Wiring | None = None
    ) -> None:
        """Carry out each command."""
        if wiring is not None:
            addresses, numbers = wiring.picked(addresses, numbers)
        run = Run(self._modules, addresses + self._temporaries, numbers)
        for command in self.commands:
            command(run)
