"""Naming what is notable about a case, so that a report can say what it reached."""

import math
from collections.abc import Iterator

import numpy as np

from shadowref.core import Exp, Windows
from shadowref.core.graph import postorder
from shadowref.expr.unpack_patch2col.reference import PatchExp
from shadowref.testing._bounded import Array
from shadowref.testing._specs import Arguments


def situations(arguments: Arguments, expression: Exp | None) -> set[str]:
    """Return the situations that one case has."""
    operands = [value for value in arguments.values() if isinstance(value, np.ndarray)]
    found = {name for array in operands for name in _of_array(array)}
    for node in postorder(expression) if expression is not None else ():
        found.update(_of_windows(_windows_of(node)))
    return found


def _of_array(array: Array) -> Iterator[str]:
    yield array.dtype.name
    notable = {
        "empty": array.size == 0,
        "axis of extent 1": 1 in array.shape,
        "axis longer than 64": max(array.shape, default=0) > 64,
        "not contiguous": not array.flags.c_contiguous,
        "ties": np.unique(array).size < array.size,
        "all negative": array.size and (array < 0).all(),
        "NaN": np.isnan(array).any(),
        "infinity": np.isinf(array).any(),
    }
    yield from (name for name, present in notable.items() if present)


def _windows_of(node: Exp) -> list[Windows]:
    if isinstance(node, PatchExp):
        height = (node.psize_y - 1) * node.pdilate_y + 1
        width = (node.psize_x - 1) * node.pdilate_x + 1
        return [
            Windows(node.i_height, height, node.pstride_y, 0, node.o_height),
            Windows(node.i_width, width, node.pstride_x, 0, node.o_width),
        ]
    if "_down" in vars(node):  # Arm's layer and its gradient
        return [vars(node)[axis].windows for axis in ("_down", "_across")]
    found = getattr(node, "_windows", ())
    return [found] if isinstance(found, Windows) else list(found() if found else ())


def _of_windows(axes: list[Windows]) -> Iterator[str]:
    if len({along.size for along in axes}) > 1:
        yield "non-square windows"
    if math.prod(min(along.size, along.extent) for along in axes) > 64:
        yield "windows of over 64 elements"
    for extent, size, stride, before, number in axes:
        notable = {
            "overlapping windows": number > 1 and stride < size,
            "gaps between windows": number > 1 and stride > size,
            "clipped windows": before or (number - 1) * stride - before + size > extent,
        }
        yield from (name for name, present in notable.items() if present)
