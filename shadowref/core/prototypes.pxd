# The C types that prototypes.py is compiled with.
import cython

from shadowref.core.tracking.history cimport Clock

cdef Clock clock
cdef dict _prototypes
cdef object Exp, Primitive, instance, late, _SAFE_MAGNITUDE


@cython.locals(parts=list)
cdef _built(first, tuple arguments, bint is_op)


@cython.locals(
    common=dict, names=tuple, scalars=tuple, place=Py_ssize_t, weak=dict, typed=dict
)
cdef _copied(tuple prototype, tuple arguments)
