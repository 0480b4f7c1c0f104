"""What the layers' kernels share: their rows and their windows."""

from collections.abc import Callable, Sequence
from pathlib import Path

from shadowref.backends.cuda.device import BLOCK
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import Windows

_ROWS, TAPS = (Path(__file__).with_name(f"{name}.cu") for name in ("rows", "taps"))
#: The elements of a row that one thread keeps in registers.
_KEPT = 16
#: An axis that a signal or an image lacks.
_UNIT = Windows.single(1)


def launch_rows(gpu: Gpu, rule: Struct, out: Plan, src: Plan, rows: int) -> None:
    """Apply ``rule`` to each of the rows of ``src``."""
    width = src.size // rows
    # A plan with a loop in it is not copied once for each register.
    plans = [out, src, *(x for x in rule.fields.values() if isinstance(x, Plan))]
    kept = 1 if any(plan.loops for plan in plans) else _KEPT
    team_bits = min(max(width - 1, 0) // kept, BLOCK - 1).bit_length()
    fields = {"rule": rule, "out": out, "src": src, "rows": rows, "width": width}
    kernel = Struct(_ROWS, "Rows", rule, out, src, kept, **fields, team_bits=team_bits)
    gpu.launch(kernel, rows << team_bits)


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
    return Struct(TAPS, "Volume", x, z=z, y=y, x=x)
