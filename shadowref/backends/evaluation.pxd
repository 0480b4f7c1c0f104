# The C types that evaluation.py is compiled with.
import cython

cdef object Tensor, address_of, instance, selection, SMALL_SIZE
cdef object _chosen, _empty, _op_being_written, _recorder
cdef dict _defaults, _programs

cpdef list compute(list roots, backend, target=*)
cdef _host_result(root)
cpdef run(list roots, list results, name, bint are_fresh)


@cython.locals(structure=list, tensors=list)
cpdef run_program(machine, list roots, list results, bint are_fresh)


cdef _address(tensor)


@cython.locals(entry=tuple, executables=dict)
cpdef executable(machine, list structure, roots, device, target, list relations)
