"""Computing a plan into memory, a tile at a time.

Where tiles begin and end depends on the plan alone, never on the number of threads.
That is why results do not depend on it either.
"""
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes
from shadowref.backends.cpu.runtime.driver cimport FIRST_ROUND_WORK, Job

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.view import temporary
from shadowref.backends.cpu.runtime import schedule

# The one temporary that is as large as an operand, and so counts as a pass.
ROW_ORDER = "a copy in row-major order"


cdef class Save(Job):
    """Each task copies one tile of a plan's elements."""
    cdef Plan plan
    cdef Leaf out
    cdef idx tile, row, staging

    def __init__(self, Plan plan, Leaf out):
        cdef idx granularity = max(plan.granularity, out.granularity)
        self.plan, self.out = plan, out
        self.tile = min(tile_size(plan, granularity), plan.size)
        # Rows are written where they lie, unless the plan wants to give more at once.
        self.row = out.row if out.is_dense or plan.granularity <= out.row else 0
        self.staging = 0 if self.row else scratch_bytes(self.tile, plan.itemsize)
        self.tasks = ceil_div(plan.size, self.tile)
        self.scratch, self.work = self.staging + plan.scratch, self.tile * plan.cost

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx start = task * self.tile
        cdef idx count = min(self.tile, self.plan.size - start)
        cdef idx n, row = self.row
        if not row:
            self.plan.read_into(start, count, scratch, scratch + self.staging)
            self.out.write(start, count, scratch)
        while row and count:
            n = min(count, row - start % row)
            self.plan.read_into(start, n, <char*>self.out.element(start), scratch)
            start, count = start + n, count - n


cdef idx tile_size(Plan plan, idx granularity) except -1:
    cdef double work = sizes.tile_work(), most = sizes.tile()
    cdef idx tile = <idx>max(min(work / plan.cost, most), 1)
    if plan.size < 2 * tile:  # not worth waking a thread
        return plan.size
    if granularity * plan.cost > FIRST_ROUND_WORK:  # Ctrl-C would wait too long
        return <idx>max(FIRST_ROUND_WORK / plan.cost, 1)
    return ceil_div(tile, granularity) * granularity


def save(Plan plan, Leaf out):
    """Add the job that writes a plan's elements into memory of its size and dtype."""
    assert (out.size, out.dtype) == (plan.size, plan.dtype)
    if plan.size:
        schedule.current().add(Save(plan, out))


def stored(Plan plan, purpose):
    """Have a plan computed first, and return one that reads the result from memory."""
    if plan.is_dense:
        return plan
    result = temporary(plan.size, plan.dtype, purpose)
    save(plan, result)
    return result


def in_row_order(Plan plan, idx band):
    """Copy an array whose rows do not lie together, such as a channels-last one.

    Its reader takes `band` elements at a time, which would use a sliver of each cache
    line. One transposition is several times faster, at the price of a temporary.
    """
    if isinstance(plan, Leaf) and plan.granularity > band and all(plan.strides):
        return stored(plan, ROW_ORDER)
    return plan
