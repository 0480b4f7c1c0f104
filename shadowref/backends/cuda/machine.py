"""Turning a program's passes into commands: nest the plans, and launch the top one.

Each expression's folder has a ``kernel.py``. It defines ``plan(gpu, node, *operands)``.
A node with a pass of its own defines ``write`` instead, or ``launch`` if its kernel
also runs the maps that follow.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cuda import layers, memory
from shadowref.backends.cuda.array import DeviceArray, Slot
from shadowref.backends.cuda.commands import Commands, Run
from shadowref.backends.cuda.device import Device
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.modules import Modules
from shadowref.backends.cuda.plans import Plan, in_memory
from shadowref.backends.cuda.structs import Struct
from shadowref.backends.folders import module_beside
from shadowref.backends.planning.passes import Pass
from shadowref.backends.planning.program import Extra, Program, Step
from shadowref.core import Exp, Kind, Placeholder
from shadowref.core.indices import as_index, unravel
from shadowref.core.layout import SOMEWHERE, Layout, layout_fields
from shadowref.core.shortcuts import address_of

_INDICES = Path(__file__).with_name("indices.cu")
_COUNTER = np.dtype(np.uint64)


class GpuMachine:
    """Everything that ``"cuda"`` and ``"cuda-sim"`` do in the same way."""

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
        for step, spent in zip(program.steps, program.spent(), strict=True):
            out = step.out
            if out._buffer not in self._slots:
                self._slots[out._buffer] = self.gpu.slot(out.size, out.dtype, "a pass")
            before = set(self.gpu.temporaries)
            self._add(step)
            own = [slot for slot in self.gpu.temporaries if slot not in before]
            self.extras.append([self.gpu.temporaries[slot] for slot in own])
            for slot in own + [self._slots[buffer] for buffer in spent]:
                self.gpu.release(slot)

    def _add(self, step: Step) -> None:
        plans = {node: in_memory(self._read(at)) for node, at in step.inputs.items()}
        out, on_host = step.out, self._is_on_the_host(step.out)
        if not on_host:
            array = self._array(out)
        else:
            array = self.gpu.empty(out.shape, out.dtype, "the result, on the GPU")
            if step.work.epilogue.sign:  # it adds onto what the host has
                self._copy_in(array, out._buffer, out._layout, out._offset)
        _add_pass(self.gpu, step.work, plans, array)
        if on_host and out.size:
            self._copy_out(out, array)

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


def _add_pass(gpu: Gpu, work: Pass, plans: dict[Exp, Plan], out: DeviceArray) -> None:
    folders = {
        node: module_beside(node, "kernel", gpu.device.name) for node in work.fused
    }
    for node in work.fused:
        for name, operand, limit in node._index_operands():
            _check_indices(gpu, plans[operand], limit, node, name)
    if not out.size:
        return
    layer = None
    for node in work.fused:
        operands = node._with_gaps([plans[operand] for operand in node._operands])
        if node.size == 0:  # never read, so no folder has to think about it
            plans[node] = in_memory(gpu.empty(node.shape, node.dtype))
        elif node._takes_epilogue and node is not work.root:  # cuBLAS runs no maps
            purpose = "the product, before its maps"
            product = gpu.empty(node.shape, node.dtype, purpose, is_a_pass=True)
            folders[node].write(gpu, node, product, 0, *operands)
            plans[node] = in_memory(product)
        elif node._takes_maps and not node._takes_epilogue:
            layer, plans[node] = (node, operands), layers.latest(node)
        elif node.kind is Kind.COMPLEX:
            folders[node].write(gpu, node, out, work.epilogue.sign, *operands)
            return
        else:
            plans[node] = folders[node].plan(gpu, node, *operands)
    if layer is None:
        gpu.save(plans[work.root], out)
    else:
        node, operands = layer
        folders[node].launch(
            gpu, node, layers.tail(node, plans[work.root], out), *operands
        )


def _check_indices(gpu: Gpu, src: Plan, limit: int, node: Exp, name: str) -> None:
    """Have a kernel find the first bad index, and wait to hear whether there is one."""
    indices = src.memory
    if indices is None or not indices.size:
        return
    flag = gpu.empty((1,), _COUNTER, "the place of a bad index")
    gpu.on_host(lambda: [np.zeros(1)], [], [flag])
    function, lowest = node._label(), node._lowest_index
    fields = {"src": src, "from_the_end": flag, "size": src.size}
    fields |= {"lowest": lowest, "limit": limit}
    gpu.launch(Struct(_INDICES, "FindBadIndex", src, **fields), src.size)

    def refuse_it(run: Run) -> None:
        if from_the_end := int(memory.copy_out(run.device, run.placed(flag))[0]):
            index = unravel(indices.size - from_the_end, indices.shape)
            bad = memory.copy_out(run.device, run.placed(indices)[(*index, ...)])
            as_index(bad[()], limit, function, name, lowest)

    gpu.commands.append(refuse_it)
