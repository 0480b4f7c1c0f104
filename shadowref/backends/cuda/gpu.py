"""``Gpu``: what a ``kernel.py`` asks for memory and launches.

Each request becomes a command, for the program's runs. Only ``blas_multiplies`` may use
the device at once, for a trial product.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from shadowref.backends.cuda import memory, sizes
from shadowref.backends.cuda.array import DeviceArray, Slot
from shadowref.backends.cuda.commands import (
    Command,
    Commands,
    Launch,
    Run,
    allocating,
    releasing,
)
from shadowref.backends.cuda.device import BLOCK, Device
from shadowref.backends.cuda.modules import Modules
from shadowref.backends.cuda.plans import STAGED, Plan, in_memory
from shadowref.backends.cuda.staging import span_length
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import DType, Shape
from shadowref.planning.program import Extra

_SAVE, _TILED = (Path(__file__).with_name(f"{name}.cu") for name in ("save", "tiled"))
_TILE_SIDE = 64
#: Plans that read their operand twice nest this deep, making 8 copies of its code.
_MAX_DOUBLINGS = 3


class Gpu:
    """Collects the commands of a program that is given ``given`` buffers."""

    def __init__(self, device: Device, given: int) -> None:
        self.device, self._given, self._slots = device, given, given
        self.commands: list[Command] = []
        #: The temporaries that exist at this point of the program.
        self.temporaries: dict[Slot, Extra] = {}

    def finished(self, modules: Modules) -> Commands:
        """Return the commands, ready to run."""
        return Commands(modules, self.commands, self._slots - self._given)

    def slot(
        self, size: int, dtype: DType, purpose: str, is_a_pass: bool = False
    ) -> Slot:
        """Allocate a temporary. ``purpose`` is for ``make_plan``."""
        slot, self._slots = Slot(self._slots), self._slots + 1
        if size:
            self.temporaries[slot] = Extra(purpose, dtype, size, is_a_pass)
            self.commands.append(allocating(slot, size * dtype.itemsize))
        return slot

    def release(self, slot: Slot) -> None:
        """Let go of a temporary."""
        if self.temporaries.pop(slot, None):
            self.commands.append(releasing(slot))

    def empty(
        self,
        shape: Shape,
        dtype: DType,
        purpose: str = "partial results",
        *,
        is_a_pass: bool = False,
    ) -> DeviceArray:
        """Allocate an array, which lasts until the end of this pass."""
        slot = self.slot(math.prod(shape), dtype, purpose, is_a_pass)
        return DeviceArray.dense(0, shape, dtype, slot)

    def on_host(
        self,
        function: Callable[..., Sequence[NDArray[Any]]],
        inputs: list[DeviceArray],
        outputs: list[DeviceArray],
    ) -> None:
        """Fill dense ``outputs`` with ``function`` of copies of ``inputs``."""
        dense = [
            a if a.is_dense else self.stored(in_memory(a), a.shape) for a in inputs
        ]

        def call(run: Run) -> None:
            copies = [memory.copy_out(run.device, run.placed(a)) for a in dense]
            for out, values in zip(outputs, function(*copies), strict=True):
                memory.copy_in(run.device, run.placed(out), values)

        self.commands.append(call)

    def blas_multiplies(self, dtype: DType) -> bool:
        """Tell whether a library has products of this float type."""
        blas, empty = self.device.blas, partial(memory.empty, self.device, (1,), dtype)
        return bool(blas and blas.multiplies(dtype, empty))

    def launch(
        self, kernel: Struct, threads: int, family: Sequence[Struct] = ()
    ) -> None:
        """Run ``kernel`` with up to ``threads`` threads.

        ``family`` lists every kernel that other shapes of the same structure may
        choose, this one included. They share a module, so no shape compiles again.
        """
        family = list({k.type: k for k in family or [kernel]}.values())
        bits = 32 if kernel.largest() < sizes.narrow_limit else 64
        blocks = min(-(-threads // BLOCK), sizes.max_blocks)
        self.commands.append(Launch(kernel, family, bits, max(blocks, 1)))

    def save(self, src: Plan, array: DeviceArray) -> None:
        """Write a plan's elements into an array, with one launch."""
        out = in_memory(array)
        length = min(src.pack_length, out.pack_length)
        plain = Struct(_SAVE, "Save", out, src, length, out=out, src=src, size=src.size)
        family, chosen = [plain], (plain, -(-src.size // length))
        if src.staging:
            span = span_length(src.staging, src.size)
            family.append(staged := _staged(out, src, span or src.size))
            if span:
                chosen = staged, staged.fields["spans"] * BLOCK
        elif src.may_transpose and not src.loops:
            family.append(tiled := _tiled(out, src, *(src.transposed or (1, 1))))
            if min(src.transposed or (0,)) >= sizes.min_tiled_extent:
                chosen = tiled, tiled.fields["tiles"] * BLOCK
        self.launch(*chosen, family)

    def stored(self, src: Plan, shape: Shape) -> DeviceArray:
        """Compute a plan into fresh memory."""
        array = self.empty(shape, src.dtype, "an operand, computed first")
        self.save(src, array)
        return array

    def to_read_twice(self, src: Plan) -> Plan:
        """Return ``src``, or its stored elements if a chain's code would explode."""
        if src.doublings < _MAX_DOUBLINGS:
            return src
        return in_memory(self.stored(src, (src.size,)))


def _staged(out: Plan, src: Plan, span: int) -> Struct:
    return Struct(
        STAGED,
        "SaveStaged",
        *(out, src, min(src.staged_pack_length, out.pack_length)),
        out=out,
        src=src,
        size=src.size,
        spans=-(-src.size // span),
        span_length=span,
    )


def _tiled(out: Plan, src: Plan, rows: int, columns: int) -> Struct:
    down, across = -(-rows // _TILE_SIDE), -(-columns // _TILE_SIDE)
    return Struct(
        _TILED,
        "SaveTiled",
        out,
        src,
        out=out,
        src=src,
        rows=rows,
        columns=columns,
        tiles=src.size // (rows * columns) * down * across,
        tiles_down=Divisor(down),
        tiles_across=Divisor(across),
    )
