# The C types that recording.py is compiled with.
import cython

from shadowref.compiling.arguments cimport Arguments
from shadowref.compiling.guards cimport Guards
cimport shadowref.core.tracking.notes as notes
from shadowref.core.tracking.regions cimport Region

cdef object ASSIGNMENT, SMALL_SIZE, Tensor, address_of, instance, _empty, _numpy


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Frame:
    cdef list tensors, regions, addresses, numbers
    cdef dict values

    @cython.locals(attributes=dict)
    cdef allocate(self, tuple temporary)

    @cython.locals(whole=Region, offset=Py_ssize_t)
    cdef Region region(self, tuple part)

    cpdef output(self, leaf, path=*)


@cython.final
cdef class Step:
    cdef public object statement
    cdef public list allocates, releases
    cdef list _scalars, _operands, _results, _flows
    cdef object _program, _wiring, _cause
    cdef bint _is_evaluation

    cdef run(self, Frame frame)

    cdef _evaluate(self, Frame frame)

    @cython.locals(part=tuple)
    cdef _note(self, Frame frame, list regions)

    cdef _check_gradient(self, Frame frame)


cdef _run_rebuilt(statement, Frame frame)


@cython.final
cdef class Recording:
    cdef public Guards guards
    cdef list _tensors, _regions, _addresses
    cdef object _tape, _ties, _result
    cdef list _constants, _old_reads, _logs, _steps, _shared, _overlaps
    cdef set _written
    cdef bint _may_overlap, _uses_the_gpu

    cpdef numbers_for(self, Arguments arguments)
    cpdef why_not(self, Arguments arguments)

    @cython.locals(region=Region, end=cython.longlong)
    cdef list _overlaps_among(self, list given)

    @cython.locals(frame=Frame)
    cpdef replay(self, Arguments arguments, list numbers)

    @cython.locals(step=Step)
    cdef _run(self, Frame frame)
