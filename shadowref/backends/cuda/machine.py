"""Turning a program's passes into commands, and copying to and from the host."""

from dataclasses import replace
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from shadowref.backends.cuda import memory
from shadowref.backends.cuda.array import DeviceArray, Slot
from shadowref.backends.cuda.commands import Commands, Run
from shadowref.backends.cuda.device import Device
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.modules import Modules
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import in_memory
from shadowref.core import Placeholder
from shadowref.core.layout import SOMEWHERE, Layout, layout_fields
from shadowref.core.shortcuts import address_of
from shadowref.planning.graph import Step
from shadowref.planning.program import Extra, Program


class GpuMachine:
    """Everything that ``"cuda"`` and ``"cuda-sim"`` do in the same way."""

    packs = False

    def __init__(self, device: Device) -> None:
        self.device, self._modules = device, Modules(device)

    def build(self, program: Program) -> Commands:
        """Make a program ready to run. Nothing is compiled until it does."""
        return _Builder(self.device, program).gpu.finished(self._modules)

    def extras(self, program: Program) -> list[list[Extra]]:
        """List the temporaries that each pass makes for itself."""
        return _Builder(self.device, program).extras

    def download(self, array: DeviceArray) -> NDArray[Any]:
        """Copy a device array of any strides to the host."""
        if not array.is_dense:
            packed = memory.empty(self.device, array.shape, array.dtype)
            gpu = Gpu(self.device, 0)
            gpu.save(in_memory(array), packed)
            gpu.finished(self._modules).run([], [])
            array = packed
        return memory.copy_out(self.device, array)


class _Builder:
    """Adds the commands of one program to a ``Gpu``."""

    def __init__(self, device: Device, program: Program) -> None:
        self.gpu, self._program = Gpu(device, len(program.given)), program
        self._slots = {n: Slot(n) for n in range(len(program.given))}
        self.extras: list[list[Extra]] = []
        for step in program.steps:
            for out in step.outs:
                if out._buffer not in self._slots:
                    self._slots[out._buffer] = self.gpu.slot(
                        out.size, out.dtype, "a pass"
                    )
            before = len(self.gpu.temporaries)
            self._add(step)
            # From the end, since listing them all for each pass would be quadratic.
            count = len(self.gpu.temporaries) - before
            own = sorted(islice(reversed(self.gpu.temporaries), count))
            self.extras.append([self.gpu.temporaries[slot] for slot in own])
            for slot in own + [self._slots[buffer] for buffer in step.spent]:
                self.gpu.release(slot)

    def _add(self, step: Step) -> None:
        plans = {node: in_memory(self._read(at)) for node, at in step.inputs.items()}
        is_read = bool(step.work.sign) or step.work.is_in_place
        arrays = [self._written(out, is_read) for out in step.outs]
        Output(self.gpu, step.work, plans, arrays).add()
        for out, array in zip(step.outs, arrays, strict=True):
            if self._is_on_the_host(out) and out.size:
                self._copy_out(out, array)

    def _written(self, out: Placeholder, is_read: bool) -> DeviceArray:
        if not self._is_on_the_host(out):
            return self._array(out)
        array = self.gpu.empty(out.shape, out.dtype, "the result, on the GPU")
        if is_read:  # it adds onto what the host has, or changes only a part
            self._copy_in(array, out._buffer, out._layout, out._offset)
        return array

    def _is_on_the_host(self, place: Placeholder) -> bool:
        is_given = place._buffer < len(self._program.given)
        return is_given and place.device != self.gpu.device.name

    def _array(self, place: Placeholder) -> DeviceArray:
        slot = self._slots[place._buffer]
        return DeviceArray.laid_out(place._offset, place._layout, slot)

    def _read(self, place: Placeholder) -> DeviceArray:
        if not self._is_on_the_host(place):
            return self._array(place)
        part, strides, first = memory.part_to_upload(place._layout.at(SOMEWHERE))
        copy = self.gpu.empty(part.shape, place.dtype, "an operand, on the GPU")
        offset = place._offset + address_of(part) - SOMEWHERE
        self._copy_in(copy, place._buffer, Layout(*layout_fields(part, "cpu")), offset)
        address = first * place.dtype.itemsize
        return replace(copy, address=address, shape=place.shape, strides=strides)

    def _copy_in(
        self, out: DeviceArray, buffer: int, layout: Layout, offset: int
    ) -> None:
        def copy(run: Run) -> None:
            array = layout.at(run.addresses[buffer] + offset)
            memory.copy_in(run.device, run.placed(out), array)

        self.gpu.commands.append(copy)

    def _copy_out(self, out: Placeholder, array: DeviceArray) -> None:
        def copy(run: Run) -> None:
            host = out._layout.at(run.addresses[out._buffer] + out._offset)
            host[...] = memory.copy_out(run.device, run.placed(array))

        self.gpu.commands.append(copy)
