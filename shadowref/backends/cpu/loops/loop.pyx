"""`Loop`: a C function over elements, which is one of ours or one of NumPy's."""
cimport numpy as cnp

import numpy as np

from shadowref.core import BackendError

cnp.import_array()
cnp.import_ufunc()


cdef class Loop:
    """A C loop over elements. Ours expect steps of one element, or 0 for a scalar."""


cdef Loop make_loop(void* function, void* extra=NULL, owner=None):
    cdef Loop loop = Loop.__new__(Loop)
    loop.function, loop.extra, loop.owner = <Function>function, extra, owner
    return loop


cpdef Loop numpy_loop(ufunc, dtypes):
    """Borrow the inner loop of a ufunc. It runs without the GIL."""
    cdef cnp.ufunc table = ufunc
    cdef int i
    for i, signature in enumerate(ufunc.types):
        found = tuple([np.dtype(code) for code in signature.replace("->", "")])
        if found == dtypes and table.functions[i] != NULL:
            return make_loop(
                <void*>table.functions[i],
                table.data[i] if table.data != NULL else NULL,
            )
    raise BackendError(f"NumPy {np.__version__} has no {ufunc} loop for {dtypes}")
