"""The *common configurations* of a function, which real kernels have special code for.

A random draw seldom has a 3x3 window, a stride of 1 and whole vectors of channels all
at once. So each spec lists its configurations, and every run of ``check`` has them all.
One is a dict. A key in capitals is a named extent. ``side`` and ``channels`` are the
extents of an image, and every other key is a pin.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import product
from operator import or_
from typing import Any, TypeAlias

Configuration: TypeAlias = Mapping[str, Any]

_IMAGE_KEYS = "side", "channels"


def table(keys: str, *rows: Any) -> list[Configuration]:
    """Return a configuration for each row. With one key, a row is just its value."""
    names = keys.split()
    return [
        dict(zip(names, row if len(names) > 1 else [row], strict=True)) for row in rows
    ]


def combined(*tables: Iterable[Configuration]) -> list[Configuration]:
    """Join one row of each table, in every way."""
    return [reduce(or_, rows, {}) for rows in product(*tables)]


def is_extent(key: str) -> bool:
    """Tell whether a key sets an extent, and not a pin."""
    return key.isupper() or key in _IMAGE_KEYS


#: Whole vectors on every axis, and a remainder on every axis.
IMAGES = table("ndim channels side", (4, 16, 16), (4, 3, 15))
#: The lengths of rows: one warp or a few, and the widths of transformers.
ROWS = table("N", 32, 64, 128, 256, 768, 1024, 2560, 4096)
#: A pool's size, stride and padding.
_WINDOWS = (
    *((2, 2, 0), (3, 2, 0), (3, 2, 1), (3, 1, 0), (3, 1, 1)),
    *((2, 1, 0), (3, 3, 0), (4, 4, 0), (5, 1, 2)),
)


def windows(
    size: str, stride: Sequence[str], pad: Sequence[str]
) -> list[Configuration]:
    """List the common pools, given what a function calls their arguments."""
    rows = dict.fromkeys(
        (k, *[step] * len(stride), *[edge] * len(pad)) for k, step, edge in _WINDOWS
    )
    return combined(table(" ".join([size, *stride, *pad]), *rows), IMAGES)
