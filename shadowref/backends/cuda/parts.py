"""Cutting long sums into parts, so that there are blocks enough to fill a GPU."""

from collections.abc import Sequence
from pathlib import Path

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.structs import Struct
from shadowref.core import DType

_SOURCE = Path(__file__).with_name("parts.cu")


def count_parts(blocks: float, terms: int, unit: int = 1) -> int:
    """Say how to cut ``terms``, in whole ``unit``s, if ``blocks`` work on each part."""
    wanted = min(sizes.enough_blocks / max(blocks, 1e-3), terms / sizes.run_length)
    length = -(-terms // max(int(wanted), 1))
    return -(-terms // (-(-length // unit) * unit)) if terms else 1


def parts_of(gpu: Gpu, total: DType, out: Struct, size: int, count: int) -> Struct:
    """Return what takes ``count`` parts of each of ``size`` sums to ``out``."""
    partial = gpu.empty((count * size,), total) if count > 1 else None
    fields = {"partial": partial, "out": out, "size": size, "count": count}
    return Struct(_SOURCE, "Parts", total, out, **fields)


def launch_in_parts(
    gpu: Gpu,
    kernel: Struct,
    threads: int,
    sinks: Sequence[Struct],
    others: Sequence[Struct] = (),
) -> None:
    """Launch ``kernel``, and then each of its ``sinks`` that has parts to add up.

    ``others`` are the kernels that another shape would choose.
    """
    family = [*(others or [kernel]), *sinks]
    gpu.launch(kernel, threads, family)
    for sink in sinks:
        if sink.fields["partial"] is not None:
            gpu.launch(sink, sink.fields["size"], family)
