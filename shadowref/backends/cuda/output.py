"""``Output``: adding one pass's commands, and where a kernel's elements go.

Each expression's ``kernel.py`` defines ``plan`` or ``launch``, as ``../passes.py``
says. Both take the ``Gpu`` first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from shadowref.backends.cuda import memory
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.commands import Run
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, in_memory
from shadowref.backends.cuda.structs import Struct
from shadowref.backends.passes import PassBuilder
from shadowref.core import DType, Exp
from shadowref.core.families import Indices
from shadowref.core.indices import as_index, unravel
from shadowref.planning.graph import Pass

_EPILOGUE, _INDICES = (
    Path(__file__).with_name(f"{name}.cu") for name in ("epilogue", "indices")
)
_COUNTER = np.dtype(np.uint64)


class Output(PassBuilder):
    """A kernel puts each element into ``sink``.

    With no epilogue, it may instead fill ``array`` itself, or each of ``arrays`` if it
    has several outputs.
    """

    file_name = "kernel"

    def __init__(
        self, gpu: Gpu, work: Pass, inputs: dict[Exp, Plan], arrays: list[DeviceArray]
    ) -> None:
        super().__init__(work, inputs)
        self.backend, self.context = gpu.device.name, (gpu,)
        self.array, self.arrays, self._gpu = arrays[0], self._by_name(arrays), gpu

    def sink(self, node: Exp) -> Plan:
        """Return what takes an element of ``node`` through the epilogue to memory."""
        latest = _latest(node.dtype, node.size)
        return _sink(latest, self.epilogue(latest), in_memory(self.array))

    def rounding(self, out: Plan) -> Plan:
        """Return what rounds a wider element to the dtype of ``out``, and stores it."""
        latest = _latest(out.dtype, out.size)
        return _sink(latest, latest, out)

    def optional(self, name: str, dtype: DType) -> Plan:
        """Return what stores one of several outputs, or drops it if it is not read."""
        if name in self.arrays:
            return in_memory(self.arrays[name])
        return Plan(_EPILOGUE, "Nowhere", dtype).giving(dtype, 0)

    @contextmanager
    def before_maps(self, node: Exp) -> Iterator[DeviceArray]:
        """Lend an array to a kernel that cannot run our maps, as cuBLAS cannot."""
        if not self.has_epilogue:
            yield self.array
            return
        purpose = "the product, before its maps"
        array = self._gpu.empty(node.shape, node.dtype, purpose, is_a_pass=True)
        yield array
        self.save(in_memory(array))

    def empty(self, node: Exp) -> Plan:
        return in_memory(self._gpu.empty(node.shape, node.dtype))

    def store(self, plan: Plan) -> None:
        self._gpu.save(plan, self.array)

    def check(self, plan: Plan, indices: Indices, function: str) -> None:
        """Have a kernel find the first bad index, and wait to hear if there is one."""
        gpu, array, valid = self._gpu, plan.memory, indices.valid
        assert array is not None
        flag = gpu.empty((1,), _COUNTER, "the place of a bad index")
        gpu.on_host(lambda: [np.zeros(1)], [], [flag])
        fields = {"src": plan, "from_the_end": flag, "size": plan.size}
        fields |= {"lowest": valid.start, "limit": valid.stop}
        gpu.launch(Struct(_INDICES, "FindBadIndex", plan, **fields), plan.size)
        name = indices.name

        def refuse_it(run: Run) -> None:
            if from_the_end := int(memory.copy_out(run.device, run.placed(flag))[0]):
                index = unravel(array.size - from_the_end, array.shape)
                bad = memory.copy_out(run.device, run.placed(array)[(*index, ...)])
                as_index(bad[()], valid.stop, function, name, valid.start)

        gpu.commands.append(refuse_it)


def _latest(dtype: DType, size: int) -> Plan:
    return Plan(_EPILOGUE, "Latest", dtype).giving(dtype, size)


def _sink(latest: Plan, maps: Plan, out: Plan) -> Plan:
    result = Plan(_EPILOGUE, "Epilogue", latest.dtype, out, maps, out=out, maps=maps)
    return result.giving(latest.dtype, latest.size)
