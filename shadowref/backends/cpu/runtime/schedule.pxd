from shadowref.backends.cpu.runtime.driver cimport Cancellation


cdef class Schedule:
    cdef readonly list given, temporaries
    cdef list numbers, jobs
    cdef readonly Cancellation cancellation
    cdef public object table_bytes  # what its constant arrays take
    cdef int threads    # products were cut up for this many

    cdef int bind(self, list addresses, list numbers, wiring) except -1
    cdef int run(self) except -1
