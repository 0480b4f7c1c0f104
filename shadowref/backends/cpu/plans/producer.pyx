"""Layers, which finish many elements together and hand them to the maps that follow.

A plan is *asked* for a span. A layer chooses its own order, so it is a job that *emits*
spans. The maps after it, its *epilogue*, are ordinary plans over a `Latest`, which
gives the span that this thread has just emitted. So they work on it while it is in the
cache.
"""
from shadowref.backends.cpu.loops.copies cimport copy_rows
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.runtime import schedule

cdef extern from *:
    """
    static _Thread_local struct {
        const char* values;
        Py_ssize_t start, columns, pitch;
    } sr_emitted;
    """
    # What this thread is emitting: dense `values`, which are rows of `columns` that lie
    # `pitch` apart in the whole output, from `start` on.
    ctypedef struct Emitted:
        const char* values
        idx start, columns, pitch
    Emitted emitted "sr_emitted"


cdef class Latest(Plan):
    """A layer's elements. Only those that are being emitted may be read."""

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        cdef idx place = start - emitted.start
        if place >= emitted.pitch:
            place -= place // emitted.pitch * (emitted.pitch - emitted.columns)
        return emitted.values + place * self.itemsize

    cdef const char* read_rows(
        self, idx start, idx rows, idx columns, idx* pitch, char* buf, char* scratch
    ) noexcept nogil:
        pitch[0] = emitted.columns
        return self.read(start, columns, buf, scratch)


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
        self.staging = scratch_bytes(self.block, out.itemsize)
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
        cdef idx count, found, together = self.block // columns
        cdef const char* results
        if columns == pitch:  # the rows follow one another
            rows, columns = 1, rows * columns
        while rows:
            count = min(rows, together) if together and self.out.is_dense else 1
            if count == 1:
                self.emit(start, columns, values, scratch)
            else:
                emitted.values, emitted.start = values, start
                emitted.columns, emitted.pitch, found = columns, pitch, pitch
                results = self.epilogue.read_rows(
                    start, count, columns, &found, scratch, scratch + self.staging
                )
                copy_rows(
                    <char*>self.out.element(start), pitch, results, found, count,
                    columns, self.out.itemsize,
                )
            start, rows = start + count * pitch, rows - count
            values += count * columns * self.itemsize

    cdef void emit(
        self, idx start, idx count, const char* values, char* scratch
    ) noexcept nogil:
        cdef idx n
        emitted.values, emitted.start = values, start
        emitted.columns = emitted.pitch = count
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
