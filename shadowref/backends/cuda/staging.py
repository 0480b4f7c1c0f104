"""How much shared memory the kernel in staged.cu needs, and so how long a span can be.

Each size here is an upper bound, which holds wherever a span starts.
"""

import bisect
from collections.abc import Callable
from typing import NamedTuple

from shadowref.backends.cuda import sizes

#: The bytes in the widest access that a thread can make, and in a block's tiles.
PACK_BYTES, SHARED_BYTES = 16, 24 << 10


class Staging(NamedTuple):
    """What a plan's ``staged`` method does."""

    #: The bytes of tiles that it takes for a span of so many elements. Infinite if this
    #: shape gains nothing from staging.
    shared_bytes: Callable[[int], float]
    #: Whether the plan that it returns still has a loop in its ``eval``.
    loops: bool


def tile_bytes(count: int, itemsize: int) -> int:
    """Return the size of a tile, which is widened to whole packs at both ends."""
    return count * itemsize + 2 * PACK_BYTES


def rows_touched(count: int, width: int) -> int:
    """Return the most rows that ``count`` neighbouring elements lie in."""
    return (count + width - 2) // width + 1


def span_length(staging: Staging, size: int) -> int:
    """Return how many of ``size`` outputs a block should take, or 0 not to stage."""
    if size < sizes.min_staged_size:
        return 0
    # A span starts at a multiple of the longest pack, which is one of bytes.
    lengths = range(sizes.min_span, sizes.max_span + 1, PACK_BYTES)
    fitting = bisect.bisect(lengths, float(SHARED_BYTES), key=staging.shared_bytes)
    return lengths[fitting - 1] if fitting else 0
