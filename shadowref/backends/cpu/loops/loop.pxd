from shadowref.backends.cpu.loops.numbers cimport idx

# The signature of NumPy's inner loops, which ours share: operands and then the output,
# their count, their steps in bytes, and whatever else the loop needs.
ctypedef void (*Function)(
    char** arrays, const idx* count, const idx* steps, void* extra
) noexcept nogil


cdef class Loop:
    cdef Function function
    cdef void* extra
    cdef object owner       # keeps `extra` alive


cdef Loop make_loop(void* function, void* extra=*, owner=*)
cpdef Loop numpy_loop(ufunc, dtypes)
