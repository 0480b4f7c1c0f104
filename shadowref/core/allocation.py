"""Host memory for results and temporaries.

The C library gives each large block back to the operating system when it is freed, so
the next one starts with a page fault and a zeroing for every page. That can take as
long as the kernel that fills it. So a few freed blocks are kept, and used again.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.core.dtypes import DType, typestr
from shadowref.core.spares import DefaultLimit, spares

#: A smaller result is not worth the microseconds that lending it takes.
LARGE = 2**20
#: A temporary costs less to lend. Below this the C library reuses memory well enough.
LARGE_TEMPORARY = 2**17
#: Fewer elements than this are never large, whatever their dtype.
SMALL_SIZE = LARGE // 8
#: From here on, the C library always gets fresh pages, which are zero already.
_UNTOUCHED = 2**25
_CACHE_LINE = 64


class _Loan:
    """The base of an array. It dies with the array's last view, and not before."""

    def __init__(
        self, block: NDArray[np.uint8], shape: tuple[int, ...], dtype: DType
    ) -> None:
        self._block, self._give = block, spares.give
        # NumPy aligns to 16 bytes, so every other vector would straddle a cache line.
        address = block.ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": typestr(dtype),
            "data": (address + -address % _CACHE_LINE, False),
        }

    def __del__(self) -> None:
        self._give(self._block)


_trimmers: list[Callable[[], None]] = [spares.trim]


def spare_limit(default: int) -> int:
    """Return the limit that the user has set, or else ``default``."""
    return default if isinstance(spares.limit, DefaultLimit) else spares.limit


def on_new_spare_limit(trim: Callable[[], None]) -> None:
    """Have :func:`set_spare_memory` call ``trim``, for a pool of another device."""
    _trimmers.append(trim)


def host_empty(shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
    """Allocate host memory. Too much is a ``MemoryError``, however much it is."""
    size = math.prod(shape) * dtype.itemsize
    try:
        if size < LARGE:
            return np.empty(shape, dtype)
        loan = _Loan(spares.take(size + _CACHE_LINE), shape, dtype)
        return np.asarray(loan).view(dtype)  # the interface has no word for bfloat16
    except ValueError:  # NumPy's word for more than 2**63 bytes
        raise MemoryError(f"cannot allocate {dtype} of shape {shape}") from None


def host_zeros(shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
    """Allocate zeros. The system supplies their pages only as they are touched."""
    size = math.prod(shape) * dtype.itemsize
    if size < _UNTOUCHED:  # filling memory that is in use already is quicker
        array = host_empty(shape, dtype)
        array.fill(0)
        return array
    try:
        block = np.zeros(size + _CACHE_LINE, np.uint8)
    except ValueError:  # NumPy's word for more than 2**63 bytes
        raise MemoryError(f"cannot allocate {dtype} of shape {shape}") from None
    return np.ndarray(shape, dtype, block, -block.ctypes.data % _CACHE_LINE)


def set_spare_memory(nbytes: int) -> int:
    """Limit how much freed memory shadowref keeps in order to reuse it.

    A result that reuses memory takes no page faults, which makes a short computation up
    to twice as fast. By default shadowref keeps up to 256 MiB of host memory and up to
    a sixteenth of the GPU's memory. A limit that you set applies to the host and to the
    GPU separately, in the whole process. Every call also empties the cache of
    evaluation plans, so each expression is planned again when it is next evaluated.

    Parameters
    ----------
    nbytes : int
        The new limit, in bytes. Memory kept in excess of it is released at once. With
        0, nothing is kept.

    Returns
    -------
    int
        The previous limit for the host. Pass this same object to a later call to
        restore the previous limits of both the host and the GPU.

    Examples
    --------
    >>> before = sr.set_spare_memory(0)  # give everything back
    >>> sr.set_spare_memory(before)
    0
    """
    limit = nbytes if isinstance(nbytes, DefaultLimit) else operator.index(nbytes)
    if limit < 0:
        raise ValueError(f"set_spare_memory: nbytes={nbytes} must be at least 0")
    before, spares.limit = spares.limit, limit
    for trim in _trimmers:
        trim()
    return before
