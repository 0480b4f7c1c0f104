"""``Gpu``: arrays, modules and launches on top of a device, real or simulated."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.composition import compose, entry_name
from shadowref.backends.cuda.device import BLOCK, MAX_ARGUMENTS, Device
from shadowref.backends.cuda.locks import fork_safe_lock
from shadowref.backends.cuda.plans import STAGED, Plan, in_memory
from shadowref.backends.cuda.staging import span_length
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import DType, Shape
from shadowref.core.allocation import host_empty

_SAVE, _TILED = (Path(__file__).with_name(f"{name}.cu") for name in ("save", "tiled"))
_TILE_SIDE = 64
#: Modules kept in memory. Older ones are loaded from the disk cache again.
_MAX_MODULES = 1024
#: Plans that read their operand twice nest this deep, making 8 copies of its code.
_MAX_DOUBLINGS = 3
_BYTE = np.dtype(np.uint8)
_compiling = fork_safe_lock()


class Gpu:
    """Everything that ``"cuda"`` and ``"cuda-sim"`` do in the same way."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._modules: dict[tuple[Any, ...], Any] = {}

    def empty(self, shape: Shape, dtype: DType) -> DeviceArray:
        """Allocate an array."""
        size = math.prod(shape) * dtype.itemsize
        buffer = self.device.allocate(size) if size else None
        return DeviceArray.dense(buffer.address if buffer else 0, shape, dtype, buffer)

    def upload(self, array: NDArray[Any], dtype: DType) -> DeviceArray:
        """Copy a host array into dense device memory of ``dtype``."""
        result = self.empty(array.shape, dtype)
        if array.dtype.kind == "b":  # C++ takes true for 1, but Pillow writes 255
            array = array.view(np.uint8) != 0
        if array.size:
            self.device.upload(result.address, np.ascontiguousarray(array, dtype))
        return result

    def upload_as_it_lies(self, array: NDArray[Any], dtype: DType) -> DeviceArray:
        """Keep the strides if that moves little more, so a broadcast stays small."""
        if array.flags.c_contiguous:
            return self.upload(array, dtype)
        once = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        strides = tuple(stride // array.itemsize for stride in array.strides)
        view = DeviceArray(0, array.shape, strides, dtype, None)
        low, high = view.reach
        if any(s % array.itemsize for s in array.strides) or high - low > 4 * once.size:
            packed = self.upload(once, dtype)
            steps = zip(packed.strides, array.strides, strict=True)
            strides = tuple(step if original else 0 for step, original in steps)
            return replace(packed, shape=array.shape, strides=strides)
        lowest = array[tuple(slice(-1 if s < 0 else 0, None) for s in strides)]
        whole = self.upload(as_strided(lowest, (high - low,), (array.itemsize,)), dtype)
        return replace(view, address=whole.address - low * dtype.itemsize, owner=whole)

    def download(self, array: DeviceArray) -> NDArray[Any]:
        """Copy a device array to the host."""
        result = host_empty(array.shape, array.dtype)
        if array.size:
            if not array.is_dense:
                array = self.stored(in_memory(array), array.shape)
            self.device.download(result, array.address)
        return result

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
        module, name = self._module(family, bits), entry_name(family, kernel)
        arguments = kernel.packed(bits)
        if len(arguments) > MAX_ARGUMENTS:  # the entry point takes their address
            uploaded = self.upload(np.frombuffer(arguments, _BYTE), _BYTE)
            arguments = uploaded.address.to_bytes(8, "little")
        self.device.launch(module, name, arguments, max(blocks, 1))

    def _module(self, family: list[Struct], bits: int) -> Any:
        key = (bits, *(kernel.type for kernel in family))
        with _compiling:
            module = self._modules.pop(key, None)
            if module is None:
                module = self.device.compile(compose(family, bits))
            self._modules[key] = module  # now the most recently used
            if len(self._modules) > _MAX_MODULES:
                del self._modules[next(iter(self._modules))]
        return module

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
        array = self.empty(shape, src.dtype)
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
