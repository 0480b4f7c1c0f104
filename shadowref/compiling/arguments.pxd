# The C types that arguments.py is compiled with.
import cython

cimport shadowref.core.tracking.notes as notes
from shadowref.core.tracking.regions cimport Region

cdef object Tensor, inflow_of, instance, _ndarray
cdef frozenset _NATIVE_DTYPES
cdef tuple _BY_VALUE

cdef _borrowed(array)


@cython.final
@cython.no_gc
cdef class Arguments:
    cdef public list tensors, regions, addresses, floats, objects, key
    cdef public dict containers
    cdef dict _places

    cdef _number(self, container)

    cdef _add(self, value)

    @cython.locals(region=Region)
    cdef _add_array(self, value)

    cdef _constant(self, value)
