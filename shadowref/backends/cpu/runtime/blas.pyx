"""Keeping BLAS on one thread while our own threads each run a panel of a product.

Two thread pools that take turns starve each other, because BLAS's idle threads spin.
Its thread count is the whole process's, so the first product lowers it and the last
puts it back. That is done in C and with the GIL, so neither Ctrl-C nor another thread
can come between the steps.
"""
from libc.stdint cimport int64_t

import ctypes
import os

from numpy._core import _multiarray_umath

# BLIS counts in 64 bits, and the others read only the low half.
ctypedef int (*Getter)() noexcept nogil
ctypedef void (*Setter)(int64_t count) noexcept nogil

# What each BLAS calls the functions that read and set its count.
NAMES = [
    [f"{prefix}openblas_{verb}_num_threads{tail}" for verb in ("get", "set")]
    for prefix in ("scipy_", "") for tail in ("64_", "_64", "")
] + [
    ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("bli_thread_get_num_threads", "bli_thread_set_num_threads"),
]

cdef Getter get_count = NULL
cdef Setter set_count = NULL
cdef int products = 0, count_before = 1


cdef int find_functions() except -1:
    """Look in the libraries that NumPy links to. With none, nothing is limited."""
    global get_count, set_count
    numpy = ctypes.CDLL(_multiarray_umath.__file__)
    for names in NAMES:
        if all([hasattr(numpy, name) for name in names]):
            found = [ctypes.cast(numpy[name], ctypes.c_void_p).value for name in names]
            get_count, set_count = <Getter><size_t>found[0], <Setter><size_t>found[1]
            break
    return 0


cdef void hold_to_one_thread() noexcept:
    global products, count_before
    if products == 0 and get_count != NULL:
        count_before = get_count()
        if count_before > 1:
            set_count(1)
    products += 1


cdef void release() noexcept:
    global products
    products -= 1
    # If it was 1 already, or is 1 no longer, it is another library's to put back.
    if products == 0 and count_before > 1 and get_count() == 1:
        set_count(count_before)


def _after_fork():
    """Forget the products of threads that the child does not have."""
    global products
    if products:  # uncounted: a forked child saves no counts
        products = 1  # uncounted: the same
        release()  # uncounted: the same


find_functions()
os.register_at_fork(after_in_child=_after_fork)
