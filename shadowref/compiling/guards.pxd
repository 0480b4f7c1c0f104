# The C types that guards.py is compiled with.
import cython


@cython.final
cdef class Guards:
    cdef public list names, reads, values

    @cython.locals(place=Py_ssize_t)
    cpdef bint hold(self) except -1


cpdef bint same(one, other) except -1


@cython.locals(place=Py_ssize_t)
cdef bint _same_items(tuple one, tuple other) except -1
