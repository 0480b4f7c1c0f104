"""The plan that runs a loop over its operands' elements, a block at a time."""
from shadowref.backends.cpu.loops.copies cimport copy_rows
from shadowref.backends.cpu.loops.loop cimport Loop
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes

cdef enum:
    MAX_OPERANDS = 7    # a nested weighted sum has three terms and four weights
    # Cutting blocks where a repeated element changes pays if that makes no more than
    # this many pieces of one.
    MAX_PIECES = 8
    # Above a transpose, each map of a chain takes a panel of scratch. Once they have
    # this many bytes for each element of a panel, the rest take this share of one.
    DEEP_CHAIN = 8


cpdef idx scalar_run(Plan plan) except -1:
    """Return how many elements on end a plan can stand in for with one, or 0.

    A scalar does so throughout, and a bias per channel for a whole plane. The loop then
    keeps it in a register, and no block is filled with copies.
    """
    cdef idx repeats = (<Leaf>plan).repeats if isinstance(plan, Leaf) else 0
    long_enough = repeats - 1 > sizes.block // MAX_PIECES
    return repeats if repeats == plan.size or long_enough else 0


cdef class Map(Plan):
    """Applies a loop to plans of one size."""
    cdef readonly Loop loop
    cdef readonly tuple operands
    cdef void* plans[MAX_OPERANDS]      # the same, for use without the GIL
    cdef idx steps[MAX_OPERANDS + 1]
    cdef idx slots[MAX_OPERANDS + 1]    # where in scratch each operand's block goes
    cdef idx runs[MAX_OPERANDS]         # blocks end at multiples of these, if not 0
    cdef idx arity, block
    cdef idx area                       # the most elements in one box of rows, or 0

    def __init__(self, Loop loop, dtype, tuple operands, double cost=1):
        cdef Plan operand = operands[0]
        cdef idx i, granularity = 1, scratch = 0
        self.loop, self.operands, self.arity = loop, operands, len(operands)
        for operand in operands:
            granularity = max(granularity, operand.granularity)
            scratch = max(scratch, operand.scratch)
            cost += operand.cost
        self.block = max(<idx>sizes.block // granularity, 1) * granularity
        if self.block > sizes.block:
            # A transpose uses whole cache lines only if it is asked for many rows at
            # once. So the block grows, as far as the scratch still fits the cache.
            parts = DEEP_CHAIN if scratch >= DEEP_CHAIN * sizes.panel() else 1
            self.block = min(self.block, sizes.panel() // parts)
        self.is_stream = all([one.is_stream or scalar_run(one) for one in operands])
        if self.is_stream:
            widest = max([dtype.itemsize] + [one.itemsize for one in operands])
            self.block = max(sizes.stream_bytes() // widest, 1)
            if all([one.is_dense or scalar_run(one) for one in operands]):
                self.block = sizes.tile()  # one loop, which nothing interrupts
        self.area = min(self.block, sizes.block)
        for i, operand in enumerate(operands):
            self.plans[i], self.runs[i] = <void*>operand, scalar_run(operand)
            self.steps[i] = 0 if self.runs[i] else operand.itemsize
            if self.steps[i] and isinstance(operand, Leaf):
                self.runs[i] = (<Leaf>operand).row  # which is then read where it lies
            self.slots[i + 1] = self.slots[i]
            if self.steps[i]:
                self.slots[i + 1] += scratch_bytes(
                    self.area if operand.is_dense else self.block, operand.itemsize
                )
        if any([0 < scalar_run(one) < one.size for one in operands]):
            self.area = 0  # such a scalar may change from row to row
        self.setup(dtype, operand.size, cost, self.slots[self.arity] + scratch)
        self.steps[self.arity] = self.itemsize
        self.granularity = min(granularity, self.block)

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        cdef const char* arrays[MAX_OPERANDS + 1]
        cdef idx i, n, done = 0
        while done < count:
            n = min(self.block, count - done)
            for i in range(self.arity):
                if 0 < self.runs[i] < self.size:
                    n = min(n, self.runs[i] - (start + done) % self.runs[i])
            # No operand may borrow buf: it can be memory that another has yet to read.
            for i in range(self.arity):
                if self.steps[i] == 0:
                    arrays[i] = (<Leaf>self.plans[i]).element(start + done)
                else:
                    arrays[i] = (<Plan>self.plans[i]).read(
                        start + done, n,
                        scratch + self.slots[i], scratch + self.slots[self.arity],
                    )
            arrays[self.arity] = buf + done * self.itemsize
            self.loop.function(<char**>arrays, &n, self.steps, self.loop.extra)
            done += n
        return buf

    cdef const char* read_rows(
        self, idx start, idx rows, idx columns, idx* pitch, char* buf, char* scratch
    ) noexcept nogil:
        """Gather short rows first, so that one call of the loop serves many."""
        cdef idx count, row = 0, together = self.area // columns
        if together < 2 or rows == 1 or columns == pitch[0]:
            return Plan.read_rows(self, start, rows, columns, pitch, buf, scratch)
        while row < rows:
            count = min(together, rows - row)
            self.fill_rows(
                start + row * pitch[0], count, columns, pitch[0],
                buf + row * columns * self.itemsize, scratch,
            )
            row += count
        pitch[0] = columns
        return buf

    cdef void fill_rows(
        self, idx start, idx rows, idx columns, idx pitch, char* out, char* scratch
    ) noexcept nogil:
        cdef const char* arrays[MAX_OPERANDS + 1]
        cdef idx i, found, n = rows * columns
        cdef char* slot
        for i in range(self.arity):
            if self.steps[i] == 0:
                arrays[i] = (<Leaf>self.plans[i]).first()
                continue
            found, slot = pitch, scratch + self.slots[i]
            arrays[i] = (<Plan>self.plans[i]).read_rows(
                start, rows, columns, &found, slot, scratch + self.slots[self.arity]
            )
            if found != columns:
                copy_rows(slot, columns, arrays[i], found, rows, columns, self.steps[i])
                arrays[i] = slot
        arrays[self.arity] = out
        self.loop.function(<char**>arrays, &n, self.steps, self.loop.extra)
