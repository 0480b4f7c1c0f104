"""Launches the rounds that kernel.cu describes."""

from typing import Any

import numpy as np

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.plans import Plan, in_memory, source_beside
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.expr.indexing.sort.reference import SortExp

SOURCE = source_beside(__file__)
_INT64 = np.dtype(np.int64)
#: The elements that a thread of the first round keeps.
_EACH = 4


def launch(gpu: Gpu, node: SortExp, out: Output, src: Plan) -> None:
    results = out.optional("values", src.dtype), out.optional("indices", _INT64)
    _sort(gpu, src, results, node.src.shape[-1], node.k, descending=node.descending)


def sorted_rows(gpu: Gpu, src: Plan, length: int) -> tuple[DeviceArray, DeviceArray]:
    """Return each row in a stable order, and the places that its elements had."""
    purpose = "the indices, sorted"
    values, places = (gpu.empty((src.size,), t, purpose) for t in (src.dtype, _INT64))
    _sort(gpu, src, (in_memory(values), in_memory(places)), length, length)
    return values, places


def _sort(
    gpu: Gpu,
    src: Plan,
    results: tuple[Plan, Plan],
    length: int,
    k: int,
    *,
    descending: bool = False,
) -> None:
    spans = [min(sizes.sorted_run, _EACH * BLOCK, length)]
    while spans[-1] < length:
        spans.append(min(2 * spans[-1], length))
    rounds = [_Round(src, length, span, k, descending) for span in spans]
    # Each round reads one pair of arrays, and writes the other.
    most = max((one.size for one in rounds[:-1]), default=0)
    spare = [[gpu.empty((most,), t) for t in (src.dtype, _INT64)] for _ in range(2)]
    outs = [tuple(map(in_memory, pair)) for pair in spare]
    first = rounds[0]
    family = [first.sorting(out) for out in (outs[0], results)]
    family += [first.merging(first, spare[0], out) for out in (outs[0], results)]
    for n, now in enumerate(rounds):
        out = results if now is rounds[-1] else outs[n % 2]
        if n:
            kernel = now.merging(rounds[n - 1], spare[1 - n % 2], out)
            gpu.launch(kernel, rounds[n - 1].size, family)
        else:
            gpu.launch(now.sorting(out), now.blocks * BLOCK, family)


class _Round:
    """One launch, which leaves each row of ``src`` in sorted runs of ``span``."""

    def __init__(
        self, src: Plan, length: int, span: int, k: int, descending: bool
    ) -> None:
        self._src, self._descending = src, int(descending)
        count, room = -(-length // span), min(span, k)
        self.runs = length, span, Divisor(count), Divisor(room)
        self._span, self._all_runs = span, src.size // length * count
        self.size = self._all_runs * room
        self._runs_in_block = max(_EACH * BLOCK // span, 1)
        #: Those of a first round.
        self.blocks = -(-self._all_runs // self._runs_in_block)

    def sorting(self, out: Any) -> Struct:
        """Return the kernel of a first round."""
        return Struct(
            SOURCE,
            "SortRuns",
            *(self._src, *out, _EACH),
            src=self._src,
            values=out[0],
            places=out[1],
            runs=self.runs,
            all_runs=self._all_runs,
            runs_in_block=self._runs_in_block,
            span=Divisor(self._span),
            descending=self._descending,
        )

    def merging(self, before: "_Round", old: list[DeviceArray], out: Any) -> Struct:
        """Return the kernel of a later round."""
        return Struct(
            SOURCE,
            "MergeRuns",
            *(self._src.dtype, *out),
            old_values=old[0],
            old_places=old[1],
            values=out[0],
            places=out[1],
            old=before.runs,
            runs=self.runs,
            size=before.size,
            descending=self._descending,
        )
