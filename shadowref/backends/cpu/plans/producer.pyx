"""Layers, which finish many elements together and hand them to the maps that follow.

A plan is *asked* for a span. A layer chooses its own order, so it is a job that *emits*
spans. The maps after it, its *epilogue*, are ordinary plans over a `Latest`, which
gives the span that this thread has just emitted. So they work on it while it is in the
cache.
"""
from libc.stdint cimport uintptr_t

from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.runtime import schedule

cdef extern from *:
    """
    static _Thread_local uintptr_t sr_origin;
    """
    # The address of the last span that this thread emitted, moved back so that it can
    # be indexed by position in the whole output.
    uintptr_t origin "sr_origin"


cdef class Latest(Plan):
    """A layer's elements. Only the span that is being emitted may be read."""

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        return <const char*>(origin + start * self.itemsize)


cdef class Producer(Job):
    """A subclass calls `produce` as it is built, and `emit` from its `run`."""

    cdef int produce(self, working, idx size, dtype) except -1:
        """It will emit elements of `working`. `result` has them in `dtype`."""
        self.latest, self.itemsize = Latest(), working.itemsize
        self.latest.setup(working, size, 0, 0)
        self.result = cast(self.latest, dtype)
        return 0

    def finish(self, Plan epilogue, Leaf out):
        """Add the job. `epilogue` is `result`, or maps over it, and goes to `out`."""
        self.epilogue, self.out, self.block = epilogue, out, sizes.block
        self.staging = 0 if out.is_dense else scratch_bytes(self.block, out.itemsize)
        self.scratch += self.staging + epilogue.scratch
        self.work += epilogue.cost * epilogue.size / self.tasks
        schedule.current().add(self)

    cdef char* destination(self, idx start, char* spare) noexcept nogil:
        """Say where to compute a span. With no epilogue, that is in the result."""
        if self.epilogue is self.latest and self.out.is_dense:
            return self.out.first() + start * self.itemsize
        return spare

    cdef void emit_rows(
        self, idx start, idx pitch, idx rows, idx columns, const char* values,
        char* scratch,
    ) noexcept nogil:
        """Emit a dense block of `values`. In the result its rows are `pitch` apart."""
        cdef idx y
        if columns == pitch:  # the rows follow one another
            rows, columns = 1, rows * columns
        for y in range(rows):
            self.emit(start + y * pitch, columns, values, scratch)
            values += columns * self.itemsize

    cdef void emit(
        self, idx start, idx count, const char* values, char* scratch
    ) noexcept nogil:
        global origin
        cdef idx n
        origin = <uintptr_t>values - start * self.itemsize
        if self.out.is_dense:
            self.epilogue.read_into(
                start, count, <char*>self.out.element(start), scratch
            )
            return
        while count:
            n = min(count, self.block)
            self.epilogue.read_into(start, n, scratch, scratch + self.staging)
            self.out.write(start, n, scratch)
            start, count = start + n, count - n
