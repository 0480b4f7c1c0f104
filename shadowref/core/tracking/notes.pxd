# The C types that notes.py is compiled with.
import cython

from shadowref.core.tracking.history cimport Clock, Computation, History, Memory, Write
from shadowref.core.tracking.regions cimport Region

cdef dict _memories
cdef Clock clock
cdef object address_of, with_write, _ndarray


@cython.final
@cython.no_gc
cdef class Flow:
    cdef tuple direct, tensors, added_to, values
    cdef bint has_gradient, is_copy


@cython.locals(state=dict, history=History)
cpdef Region region_of(tensor)


cpdef owner_of(array)
cpdef known_memory(array)
cdef _base(tensor)


@cython.locals(history=History)
cpdef Memory memory_of(tensor)


@cython.locals(
    reads=list, parents=list, region=Region, history=History, parent=Computation,
    source=Computation, holds_gradient=bint, moves_weights=bint, of_values=Py_ssize_t,
)
cpdef source_of(Flow flow, list regions, values, cause, Region target)


cdef bint _has_weights(list regions, tuple places) except -1


@cython.locals(region=Region, history=History, parent=Computation, source=Computation)
cdef _after_a_step(list reads, list parents, cause, bint is_in_place)


@cython.locals(parent=Computation)
cdef tuple _with_gradients_reads(list reads, list parents)


@cython.locals(place=Py_ssize_t)
cpdef note_results(list results, list flows, list regions, values, cause)


@cython.locals(region=Region, read=Region, computation=Computation)
cpdef bint is_update(list regions, Region target) except -1


@cython.locals(history=History, memory=Memory, time=Py_ssize_t)
cpdef note_write(tensor, Region region, source, bint updates)
