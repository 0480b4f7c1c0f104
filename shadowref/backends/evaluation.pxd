# The C types that evaluation.py is compiled with.
import cython

cimport shadowref.core.tracking.notes as notes
from shadowref.core.tracking.history cimport Clock
from shadowref.core.tracking.regions cimport Region

cdef object ASSIGNMENT, EVALUATION, SMALL_SIZE, Tensor
cdef object address_of, instance, scan, selection
cdef object _chosen, _empty, _numpy, _op_being_written, _recorder
cdef dict _defaults, _programs
cdef Clock clock


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Request:
    cdef public list roots, structure, tensors, numbers, nodes, regions, flows
    cdef public object backend
    cdef object _marks

    cdef _checked_marks(self)

    @cython.locals(oldest=Py_ssize_t)
    cdef check_assignment(self, list targets)

    cpdef run(self, list results, Region target)

    @cython.locals(
        region=Region, addresses=list, key=list, entry=tuple, signatures=list,
        place=Py_ssize_t,
    )
    cpdef run_program(self, machine, list results, Region target)

    cdef finish(self)


@cython.locals(request=Request, results=list)
cpdef list compute(list roots, backend, cause, bound_for=*)


@cython.locals(request=Request)
cpdef assign(target, root, backend, is_an_update=*)


cdef _host_result(root)
cdef _address(tensor)
