"""What the layers' kernels share: their rows and their windows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan
from shadowref.backends.cuda.staging import PACK_BYTES
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import Windows

_ROWS, TAPS = (Path(__file__).with_name(f"{name}.cu") for name in ("rows", "taps"))
#: What one thread keeps of a row in registers: single elements, or whole packs.
_KEPT, _KEPT_PACKS = 16, 4
#: The elements in the longest pack, which is one of bytes.
_LONGEST_PACK = PACK_BYTES
_FLOAT64 = np.dtype(np.float64)
#: An axis that a signal or an image lacks.
_UNIT = Windows.single(1)


class Segments(NamedTuple):
    """How rows are cut among blocks, and which launch this is. See rows.cu."""

    shares: DeviceArray | None
    number: Divisor
    length: int
    launch: int = 0
    folds: int = 0


def launch_rows(
    gpu: Gpu,
    rule: Struct,
    out: Plan,
    src: Plan,
    rows: int,
    *,
    folds: int = 2,
    others: Sequence[Struct] = (),
) -> None:
    """Apply ``rule``, which folds a row so many times, to each row of ``src``.

    ``others`` are the kernels that another shape would choose. Their module must serve
    every width, so beside them no packs are used.
    """
    width = src.size // rows
    count = max(min(-(-sizes.enough_blocks // rows), width // sizes.min_segment), 1)
    shares = gpu.empty((folds, rows, count, 2), _FLOAT64) if count > 1 else None
    unit = _LONGEST_PACK if count > 1 else 1  # a segment starts at a whole pack
    length = -(-width // (count * unit)) * unit
    for launch in range(0 if count > 1 else folds, folds + 1):
        cut = Segments(shares, Divisor(count), length, launch, folds)
        kernel = rows_kernel(rule, out, src, rows, cut, packs=not others)
        threads = rows * count << kernel.fields["team_bits"]
        gpu.launch(kernel, threads, [*others, kernel])


def folds_to_standardise(src: Plan, *, centred: bool = True) -> int:
    """Return the folds that ``standardiser`` makes."""
    return 2 if centred and src.dtype == _FLOAT64 else 1


def rows_kernel(
    rule: Struct,
    out: Plan,
    src: Plan,
    rows: int,
    cut: Segments | None = None,
    *,
    packs: bool = False,
) -> Struct:
    """Return the kernel of one launch. The rows are whole unless they are ``cut``."""
    width = src.size // rows
    cut = cut or Segments(None, Divisor(1), width)
    # A plan with a loop in it is not copied once for each register.
    plans = [out, src, *(x for x in rule.fields.values() if isinstance(x, Plan))]
    if any(plan.loops for plan in plans):
        kept = pack = 1
    elif packs and width % src.pack_length == 0:
        kept, pack = _KEPT_PACKS, src.pack_length
    else:
        kept, pack = _KEPT, 1
    team_bits = min(max(cut.length - 1, 0) // (kept * pack), BLOCK - 1).bit_length()
    fields = {"rule": rule, "out": out, "src": src, "rows": rows, "width": width}
    fields |= {"team_bits": team_bits, "segments": cut}
    return Struct(_ROWS, "Rows", rule, out, src, kept, pack, **fields)


def dilated(along: Windows) -> Struct:
    """Return one axis of windows."""
    return Struct(
        TAPS,
        "Dilated",
        extent=along.extent,
        number=Divisor(along.number),
        size=Divisor(along.size),
        dilation=Divisor(along.dilation),
        stride=along.stride,
        before=along.before,
        reach=reach(along),
    )


def reach(along: Windows) -> int:
    """Return a number that no position, in or out of the data, exceeds."""
    spanned = along.number * along.stride + along.span + along.dilation
    return spanned + along.before + along.extent


def volume(
    windows: Sequence[Windows], axis: Callable[[Windows], Struct] = dilated
) -> Struct:
    """Return one to three axes of windows."""
    z, y, x = map(axis, (*[_UNIT] * (3 - len(windows)), *windows))
    return Struct(TAPS, "Volume", x, len(windows) == 3, z=z, y=y, x=x)
