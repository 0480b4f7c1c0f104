"""The one parallel loop. Everything else in this back end is serial code that it calls.

Where tiles begin and end depends on the plan alone, never on the number of threads.
That is why results do not depend on it either.
"""
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdlib cimport free, malloc

from shadowref.backends.cpu.plan cimport Plan, ceil_div, room
from shadowref.backends.cpu.view cimport Leaf, leaf

import warnings

from shadowref.backends.cpu import sizes
from shadowref.core.allocation import host_empty

cdef extern from "openmp.h" nogil:
    bint SR_HAS_OPENMP
    int sr_default_threads()
    void sr_survive_fork()
    double sr_seconds()

# Work is handed out in rounds of about this long, with a look for Ctrl-C after each.
cdef double ROUND_SECONDS = 0.1
cdef double FIRST_ROUND_WORK = 1 << 26

# Our own count: OpenMP's setting would hold only for the thread that made it.
cdef int chosen_threads = 0
has_openmp = SR_HAS_OPENMP
sr_survive_fork()


cpdef int get_threads() noexcept:
    return chosen_threads or sr_default_threads()


def set_threads(int count):
    global chosen_threads
    if SR_HAS_OPENMP:
        chosen_threads = count
    elif count > 1:  # uncounted: only a build without OpenMP gets here
        warnings.warn(
            "shadowref was built without OpenMP, so it runs on one thread",
            RuntimeWarning, stacklevel=2,
        )


cdef class Job:
    """Independent tasks. Subclasses define `run`."""

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        pass

    cdef int run_all(self) except -1:
        cdef int threads = min(get_threads(), self.tasks)
        cdef idx each = room(self.scratch, 1), done = 0, count
        cdef double began, pace = FIRST_ROUND_WORK / max(self.work, 1)
        cdef char* memory = <char*>malloc(threads * each + 64)
        if memory == NULL:
            raise MemoryError(f"cannot allocate {threads * each} bytes of scratch")
        try:
            while done < self.tasks:
                count = <idx>min(max(pace, threads), <double>(self.tasks - done), 1e15)
                began = sr_seconds()
                run_round(
                    self, done, count, threads, memory + (-<size_t>memory & 63), each
                )
                pace = count * min(ROUND_SECONDS / (sr_seconds() - began + 1e-6), 16)
                done += count
                PyErr_CheckSignals()
        finally:
            free(memory)
        return 0


cdef void run_round(
    Job job, idx first, idx count, int threads, char* scratch, idx each
) noexcept:
    cdef idx task
    with nogil:
        if threads == 1:
            for task in range(first, first + count):
                job.run(task, scratch)
        else:
            # Guided: long runs of neighbours first, then short ones to even things out.
            for task in prange(count, num_threads=threads, schedule="guided"):
                job.run(first + task, scratch + threadid() * each)  # uncounted by gcov


cdef class Save(Job):
    """Copies a plan's elements into an array, a tile at a time."""
    cdef Plan plan
    cdef Leaf out
    cdef idx tile, buffer

    def __init__(self, Plan plan, Leaf out):
        self.plan, self.out = plan, out
        self.tile = min(tile_size(plan, max(plan.grain, out.grain)), plan.size)
        self.buffer = 0 if out.data != NULL else room(self.tile, plan.itemsize)
        self.tasks = ceil_div(plan.size, self.tile)
        self.scratch, self.work = self.buffer + plan.scratch, self.tile * plan.cost

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx start = task * self.tile
        cdef idx count = min(self.tile, self.plan.size - start)
        if self.out.data != NULL:
            self.plan.read_into(
                start, count, <char*>self.out.data + start * self.out.itemsize, scratch
            )
        else:
            self.plan.read_into(start, count, scratch, scratch + self.buffer)
            self.out.write(start, count, scratch)


cdef idx tile_size(Plan plan, idx grain) except -1:
    cdef double work = sizes.tile_work(), most = sizes.tile()
    cdef idx tile = <idx>max(min(work / plan.cost, most), 1)
    if plan.size < 2 * tile:  # not worth waking a thread
        return plan.size
    if grain * plan.cost > FIRST_ROUND_WORK:  # Ctrl-C would have to wait too long
        return <idx>max(FIRST_ROUND_WORK / plan.cost, 1)
    return ceil_div(tile, grain) * grain


def save(Plan plan, out):
    """Write a plan's elements into an ndarray of the same size and dtype."""
    cdef Leaf target = leaf(out)
    assert (target.size, target.dtype) == (plan.size, plan.dtype)
    if plan.size:
        (<Job>Save(plan, target)).run_all()


def stored(Plan plan):
    """Compute a plan now, and return one that reads the result from memory."""
    if plan.data != NULL:
        return plan
    array = host_empty((plan.size,), plan.dtype)
    save(plan, array)
    return leaf(array)


def in_row_order(Plan plan):
    """Copy an array whose rows do not lie together, such as a channels-last one.

    A window reads a band at a time, which would use a sliver of each cache line. One
    transposition is several times faster, at the price of a temporary.
    """
    if isinstance(plan, Leaf) and plan.grain > sizes.tile() and all(plan.strides):
        return stored(plan)
    return plan
