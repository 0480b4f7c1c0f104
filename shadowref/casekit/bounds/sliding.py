"""Sliding windows with whole-array operations, for the bounds of the pools."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.bounds.reductions import Fold, identity
from shadowref.core import Windows

Key: TypeAlias = tuple[Any, ...]


def _meetings_on_axis(windows: Windows) -> Iterator[tuple[slice, slice]]:
    """Go tap by tap or window by window, whichever takes fewer steps."""
    extent, size, stride, before, _, dilation = windows
    if windows.live < size:
        for i in range(windows.live):
            start = i * stride - before
            first, end = max(start, start % dilation), start + (size - 1) * dilation + 1
            if min(end, extent) > first:
                yield slice(i, i + 1), slice(first, end, dilation)
        return
    for tap in range(size):
        offset = tap * dilation - before  # where window 0 has this tap
        first = max(-(offset // stride), 0)
        last = min((extent - 1 - offset) // stride, windows.number - 1)
        if first <= last:
            start, end = offset + first * stride, offset + last * stride
            yield slice(first, last + 1), slice(start, end + 1, stride)


def meetings(axes: Sequence[Windows]) -> Iterator[tuple[Key, Key]]:
    """Pair each window on the last axes with each element that it covers, once.

    Yields ``(window, place)``, such that ``pooled[window]`` broadcasts against
    ``src[place]``.
    """
    for pairs in product(*map(_meetings_on_axis, axes)):
        windows, places = zip(*pairs, strict=True)
        yield (..., *windows), (..., *places)


def fold_into(ufunc: np.ufunc, out: Array, piece: Array) -> None:
    """Fold ``src[place]``, or something of its shape, into ``pooled[window]``."""
    longer = tuple(a for a in range(out.ndim) if piece.shape[a] != out.shape[a])
    if longer:
        piece = ufunc.reduce(piece, longer, out.dtype, keepdims=True)
    ufunc(out, piece, out=out)


def over_windows(axes: Sequence[Windows], last_axis: int = -1) -> Fold:
    """Return the fold that gives one element for each window on adjacent axes."""

    def fold(ufunc: np.ufunc, array: Array) -> Array:
        for axis, windows in enumerate(axes, last_axis + 1 - len(axes)):
            array = _fold_axis(ufunc, array, axis, windows)
        return array

    return fold


def _fold_axis(ufunc: np.ufunc, array: Array, axis: int, windows: Windows) -> Array:
    shape = list(array.shape)
    shape[axis] = windows.number
    out = np.full(shape, identity(ufunc, array.dtype))
    rest = (slice(None),) * (-1 - axis)
    for window, place in meetings([windows]):
        fold_into(ufunc, out[window + rest], array[place + rest])
    return out


def spread(axes: Sequence[Windows], pooled: Array) -> Array:
    """Add each window's element onto everything that the window covers."""
    for axis, windows in enumerate(axes, -len(axes)):
        shape = list(pooled.shape)
        shape[axis] = windows.extent
        out = np.zeros(shape, pooled.dtype)
        rest = (slice(None),) * (-1 - axis)
        for window, place in meetings([windows]):
            out[place + rest] += pooled[window + rest]
        pooled = out
    return pooled
