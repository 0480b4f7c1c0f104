# The C types that history.py is compiled with.
import cython

from shadowref.core.tracking.regions cimport Region

cdef Py_ssize_t _MAX_WRITES, _MAX_READS, _MIN_DEPTH
cdef object _weak_reference


@cython.final
cdef class Clock:
    cdef public Py_ssize_t now, last_update
    cdef public bint has_marks

    cpdef Py_ssize_t tick(self)


cdef Clock _clock


@cython.final
@cython.no_gc
cdef class Cause:
    cdef public str what, remedy
    cdef public bint is_outside


@cython.final
@cython.no_gc
cdef class Computation:
    cdef public object cause, walk, blame
    cdef public tuple reads, parents, moved_by
    cdef public Py_ssize_t time, depth, max_depth
    cdef public bint holds_gradient, is_step, is_copy

    @cython.locals(parent=Computation)
    cdef _follow(self, tuple parents)

    @cython.locals(found=list, computation=Computation, parent=Computation)
    cpdef list ancestors(self, Py_ssize_t since)

    @cython.locals(computation=Computation, parent=Computation, reads=dict)
    cpdef prune(self)

    cdef _forget_old_reads(self)


@cython.final
@cython.no_gc
cdef class Write:
    cdef public Region region
    cdef public Py_ssize_t time
    cdef public object source


@cython.final
@cython.no_gc
cdef class Memory:
    cdef public tuple updates
    cdef public object inflow, writer


@cython.final
@cython.no_gc
cdef class History:
    cdef object __weakref__
    cdef public Region whole
    cdef public Py_ssize_t began
    cdef public tuple writes
    cdef public Memory memory
    cdef public bint is_differentiated

    cpdef list sources(self, Region region)

    @cython.locals(write=Write)
    cdef add_sources(self, Region region, list found)

    @cython.locals(write=Write)
    cpdef Py_ssize_t unchanged_since(self, Region region) except -1


@cython.locals(write=Write, kept=list)
cpdef tuple with_write(tuple writes, Write new)


cdef _named_first(Cause later, Cause earlier)


@cython.locals(read=Region, by_tensor=dict)
cdef tuple _distinct(list reads)


@cython.locals(history=History, update=Write)
cpdef bint is_current(Region read, Py_ssize_t time) except -1
