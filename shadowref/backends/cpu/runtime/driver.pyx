"""The one parallel loop. Everything else in this back end is serial code that it calls.

A `Job` is a number of independent tasks. They are handed out in rounds, with a look for
Ctrl-C after each. Where a single task may take long, the rounds run in another thread,
and this one waits for Ctrl-C and then asks the long loops to give up.
"""
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdlib cimport free, malloc

from shadowref.backends.cpu.runtime.buffers cimport CACHE_LINE, aligned, scratch_bytes

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor, wait

cdef extern from "openmp.h" nogil:
    bint SR_HAS_OPENMP, sr_must_run_alone
    int sr_default_threads()
    void sr_survive_fork()
    double sr_seconds()

cdef double ROUND_SECONDS = 0.1
# A round that was too short to time well is followed by one at most this much longer.
cdef double MAX_GROWTH = 16
# Additions that take a large part of a second, beside which starting threads is cheap.
cdef double LONG_WORK = 1 << 29
# Fewer additions than this take less time than getting the GIL back can.
cdef double BRIEF_WORK = 1 << 14

# Waking a sleeping thread and waiting for it can take half of this.
cdef double WORTH_WAKING_SECONDS = 150e-6
# For so long after a parallel job, its threads are still spinning. Sharing a job with
# them then pays much sooner.
cdef double SPINNING_SECONDS = 40e-6, WORTH_SHARING_SECONDS = 6e-6
cdef int TIMINGS = 3    # the first runs meet cold caches

# Our own count: OpenMP's setting would hold only for the thread that made it.
cdef int chosen_threads = 0
cdef bint threads_spin = False
cdef double last_shared = 0
has_openmp = SR_HAS_OPENMP
sr_survive_fork()


cpdef int get_threads() noexcept:
    return 1 if sr_must_run_alone else chosen_threads or sr_default_threads()


def expect_spinning(bint spin):
    global threads_spin
    threads_spin = spin


def set_threads(int count):
    global chosen_threads
    if SR_HAS_OPENMP:
        chosen_threads = count
    elif count > 1:  # uncounted: only a build without OpenMP gets here
        warnings.warn(
            "shadowref was built without OpenMP, so it runs on one thread",
            RuntimeWarning, stacklevel=2,
        )


cdef class Cancellation:
    """A flag that every loop with no bound on its length looks at."""


cdef class Job:
    """Independent tasks. Subclasses define `run`, or `execute` if they have none."""

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        pass

    cdef int execute(self) except -1:
        return self.run_tasks(get_threads())

    cdef int run_tasks(self, int threads) except -1:
        threads = min(threads, self.tasks)
        if threads > 1 and self.work * self.tasks < self.timed_below:
            if self.timings < TIMINGS or self.seconds < least_to_share():
                return run_timed(self)
        # Work can be uneven, so one task may hold all of a thread's share.
        if self.work * self.tasks > LONG_WORK * threads and gets_signals():
            return run_watched(self, threads)
        return run_in_rounds(self, threads)


cdef double least_to_share() noexcept:
    """Return the seconds from which a job repays asking other threads for help."""
    cdef bint are_awake = threads_spin and sr_seconds() < last_shared + SPINNING_SECONDS
    return WORTH_SHARING_SECONDS if are_awake else WORTH_WAKING_SECONDS


cdef int run_timed(Job job) except -1:
    """Run on one thread. The estimate of work is too rough to say if that is best."""
    cdef double began = sr_seconds()
    run_in_rounds(job, 1)
    cdef double seconds = sr_seconds() - began
    job.seconds = min(job.seconds, seconds) if job.timings else seconds
    job.timings = min(job.timings + 1, TIMINGS)
    return 0


cdef bint gets_signals() except -1:
    return threading.current_thread() is threading.main_thread()


cdef int run_watched(Job job, int threads) except -1:
    with ThreadPoolExecutor(1) as helper:
        try:
            running = helper.submit(run_in_rounds, job, threads)
            while not wait([running], ROUND_SECONDS).done:
                PyErr_CheckSignals()
        except BaseException:
            job.cancellation.requested = True
            raise
    return running.result()


cpdef int run_in_rounds(Job job, int threads) except -1:
    cdef idx each = scratch_bytes(job.scratch, 1), done = 0, count
    cdef double began, growth, pace = FIRST_ROUND_WORK / max(job.work, 1)
    cdef void* memory = malloc(threads * each + CACHE_LINE)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {threads * each} bytes of scratch")
    try:
        if job.tasks == 1 and job.work < BRIEF_WORK:
            job.run(0, aligned(memory))
            return 0
        while done < job.tasks and not job.cancellation.requested:
            count = <idx>min(max(pace, threads), <double>(job.tasks - done), 1e15)
            began = sr_seconds()
            run_round(job, done, count, threads, aligned(memory), each)
            growth = ROUND_SECONDS / (sr_seconds() - began + 1e-6)
            pace = count * min(growth, MAX_GROWTH)
            done += count
            PyErr_CheckSignals()
    finally:
        free(memory)
    return 0


cdef void run_round(
    Job job, idx first, idx count, int threads, char* scratch, idx each
) noexcept:
    global last_shared
    cdef idx task
    with nogil:
        if threads == 1:
            for task in range(first, first + count):
                job.run(task, scratch)
        else:
            # Guided: long runs of neighbours first, then short ones to even things out.
            for task in prange(count, num_threads=threads, schedule="guided"):
                job.run(first + task, scratch + threadid() * each)  # uncounted by gcov
    if threads > 1:
        last_shared = sr_seconds()
