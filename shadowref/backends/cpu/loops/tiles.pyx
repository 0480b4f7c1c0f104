"""The small matrix products inside convolution, attention and a thin `dot`.

The plain loop is:

    for i in range(rows):
        for j in range(columns):
            c[i, j] += sum(a[i, k] * b[k, j] for k in range(terms))

That loads two numbers for each multiplication. tile.h keeps a *tile* of `c` in
registers, so that each number that it loads serves a whole row or column of the tile.
"""
from shadowref.backends.cpu import sizes
from shadowref.core.dtypes import is_float

cdef extern from "tiles.h" nogil:
    Multiply sr_float_kernel(bint is_double, idx bytes)
    MultiplyDots sr_dots_kernel(bint is_double, idx bytes)
    void sr_multiply_integer(const Product* product)


cdef Multiply multiply_for(dtype) except NULL:
    """Return the kernel for float32, float64 or uint64."""
    if not is_float(dtype):
        return sr_multiply_integer
    return sr_float_kernel(dtype.itemsize == 8, sizes.vector_bytes())


cdef MultiplyDots dots_for(dtype) except NULL:
    """Return the kernel of dots.h for float32 or float64."""
    return sr_dots_kernel(dtype.itemsize == 8, sizes.vector_bytes())
