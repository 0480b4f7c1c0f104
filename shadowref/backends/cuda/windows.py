"""The plans of sliding windows and of their gradients: windows.cu and spread.cu."""

import math
from pathlib import Path
from typing import Any

from shadowref.backends.cuda.plans import Plan, sum_dtype
from shadowref.backends.cuda.staging import Staging, rows_touched, tile_bytes
from shadowref.backends.cuda.structs import Divisor, Struct
from shadowref.core import DType, Windows

WINDOWS, SPREAD = (Path(__file__).with_name(f"{n}.cu") for n in ("windows", "spread"))


def windows(along: Windows) -> Struct:
    """Return the struct of sliding windows along one axis."""
    along = along.clamped()
    return Struct(
        WINDOWS,
        "Windows",
        extent=along.extent,
        size=along.size,
        before=along.before,
        live=along.live,
        stride=Divisor(along.stride),
        number=Divisor(along.number),
    )


def over_windows(
    struct: tuple[Any, ...],
    dtype: DType,
    size: int,
    src: Plan,
    down: Windows,
    across: Windows,
    **more: Struct,
) -> Plan:
    """Return a plan with ``size`` elements, one for each window of ``src``.

    ``struct`` gives its file, its name and its parameters up to ``UNROLL, Src``.
    """
    src, axes = src.staged(), {"down": windows(down), "across": windows(across)}
    result = Plan(*struct, not src.loops, src, src=src, **axes, **more)
    result.giving(dtype, size, loops=True)
    # Windows with gaps between them would leave part of a tile unread.
    has_gaps = down.stride > down.size or across.stride > across.size

    def shared_bytes(count: int) -> float:
        rows = _rows_under(down.clamped(), rows_touched(count, across.number))
        return math.inf if has_gaps else src.shared_bytes(rows * across.extent)

    result.staging = src.staging and Staging(shared_bytes, loops=True)
    return result


def _rows_under(down: Windows, rows: int) -> int:
    """Return the most rows of the source that so many rows of windows read."""
    planes, steps = divmod(rows - 1, down.number)
    last_start = max((down.number - 1) * down.stride - down.before, 0)
    skipped = max(down.extent - last_start - down.stride, 0)  # on to the next plane
    return planes * down.extent + steps * down.stride + skipped + down.size


def spread(
    named: tuple[Path, str],
    rule: Struct,
    down: Windows,
    across: Windows,
    operands: tuple[Plan, Plan, Plan],
) -> Plan:
    """Return the gradient of a pool. ``named`` is an alias of ``Spread``."""
    src, pooled, grad = (operand.staged() for operand in operands)
    total = sum_dtype(grad.dtype, down.overlap * across.overlap)
    result = Plan(
        *named,
        *(total, rule, src, pooled, grad),
        rule=rule,
        src=src,
        pooled=pooled,
        grad=grad,
        down=windows(down),
        across=windows(across),
        height=Divisor(down.extent),
        width=Divisor(across.extent),
        cells_down=Divisor(_cells(down)),
        cells_across=Divisor(_cells(across)),
    ).giving(grad.dtype, src.size, loops=True)

    def shared_bytes(count: int) -> float:
        rows = _rows_over(down.clamped(), rows_touched(count, across.extent))
        per_window = (p.shared_bytes(rows * across.number) for p in (pooled, grad))
        own = tile_bytes(count, grad.dtype.itemsize)
        return own + src.shared_bytes(count) + sum(per_window)

    result.staging = Staging(shared_bytes, loops=False)
    return result


def _cells(along: Windows) -> int:
    """Return how many cells hold data. Each is a stride long, from a window's start."""
    return -(-(along.extent + along.before % along.stride) // along.stride)


def _rows_over(down: Windows, rows: int) -> int:
    """Return the most rows of windows that reach the cells of so many rows."""
    planes, steps = divmod(rows - 1, down.extent)
    skipped = max(down.number - _cells(down), 0) + 1  # on to the next plane
    reach = -(-down.size // down.stride)
    return planes * down.number + -(-steps // down.stride) + skipped + reach
