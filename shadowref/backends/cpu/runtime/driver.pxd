from shadowref.backends.cpu.loops.numbers cimport idx

cdef enum:
    # Additions between two looks for Ctrl-C, until their speed has been measured.
    FIRST_ROUND_WORK = 1 << 26


cdef class Cancellation:
    cdef volatile bint requested


cdef class Job:
    cdef idx tasks      # how many there are; they may run in any order
    cdef idx scratch    # bytes per thread
    cdef double work    # rough additions in one task
    cdef Cancellation cancellation
    cdef double timed_below     # a job of less work than this is timed on one thread
    cdef int timings
    cdef double seconds         # the least that it took there

    cdef int execute(self) except -1
    cdef int run_tasks(self, int threads) except -1
    cdef void run(self, idx task, char* scratch) noexcept nogil


cpdef int get_threads() noexcept
