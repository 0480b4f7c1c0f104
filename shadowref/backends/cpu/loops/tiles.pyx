"""The innermost loops of every product, convolution and attention.

The plain loop is:

    for i in range(rows):
        for j in range(columns):
            c[i, j] += sum(a[i, k] * b[k, j] for k in range(terms))

That loads two numbers for each multiplication. tile.h keeps a *tile* of `c` in
registers, so that each number that it loads serves a whole row or column of the tile.
"""
import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.core.dtypes import BFLOAT16, accumulator, is_float

cdef extern from "tiles.h" nogil:
    const Kernels* sr_best_kernels(int type, idx bytes)
    const Decoders* sr_best_decoders(idx bytes)

# In the order of tile_types.h.
TYPES = list(map(np.dtype, ("f4", "f8", "u4", "u8", BFLOAT16, "i1")))


def product_dtype(dtype):
    """Return the dtype that products are summed in. Integers wrap alike in any."""
    if is_float(dtype):
        return accumulator(dtype)
    return np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)


cdef const Kernels* kernels_for(dtype) except NULL:
    return sr_best_kernels(TYPES.index(dtype), sizes.vector_bytes())


cdef const Decoders* best_decoders() except NULL:
    return sr_best_decoders(sizes.vector_bytes())
