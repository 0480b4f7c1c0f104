# The C types that arguments.py is compiled with.
import cython

cimport shadowref.core.tracking.notes as notes
from shadowref.core.tracking.regions cimport Region

cdef object Tensor, inflow_of, instance, _ndarray
cdef frozenset _NATIVE_DTYPES
cdef int _MAX_DEPTH
cdef tuple _BY_VALUE

cdef _borrowed(array)


@cython.final
@cython.no_gc
cdef class Arguments:
    cdef public list tensors, regions, addresses, floats, objects, key
    cdef public list containers
    cdef dict _places, _numbers

    cdef _number(self, container)

    cdef _add(self, value, int depth)

    @cython.locals(region=Region)
    cdef _add_array(self, value)

    cdef _constant(self, value)
