"""A program as this back end runs it: a list of jobs, and the buffers that they use.

Building plans computes nothing. What must be computed first adds a job to the
schedule that is being built, which `current` returns.
"""
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.runtime.buffers cimport Buffer, Number, Temporary
from shadowref.backends.cpu.runtime.driver cimport Job, get_threads

from contextvars import ContextVar

from shadowref.backends.cpu import sizes

_being_built = ContextVar("schedule")
current = _being_built.get


cdef class Allocate(Job):
    cdef Temporary buffer

    def __init__(self, Temporary buffer):
        self.buffer = buffer

    cdef int execute(self) except -1:
        return self.buffer.allocate()


cdef class Release(Allocate):
    cdef int execute(self) except -1:
        self.buffer.release()
        return 0


cdef class Schedule:
    """Holds the addresses of the run in progress, so one thread uses it at a time."""

    def __init__(self, idx given):
        self.given = [Buffer() for _ in range(given)]
        self.temporaries, self.numbers, self.jobs = [], [], []
        self.cancellation, self.threads = Cancellation(), get_threads()
        self.table_bytes = 0

    def build(self, add_jobs):
        """Call `add_jobs`, with this as the current schedule. Return its result."""
        token = _being_built.set(self)
        try:
            return add_jobs()
        finally:
            _being_built.reset(token)

    def add(self, Job job):
        """Run `job` after those that were added before."""
        job.cancellation, job.timed_below = self.cancellation, sizes.brief_job()
        self.jobs.append(job)

    def allocate(self, size, dtype, purpose):
        """Return a buffer that exists from here until it is released."""
        buffer = Temporary(size, dtype, purpose)
        self.temporaries.append(buffer)
        self.add(Allocate(buffer))
        return buffer

    def release(self, Temporary buffer):
        self.add(Release(buffer))

    def number(self, place, dtype, stored):
        """Return a buffer that each run fills with one of the program's numbers."""
        self.numbers.append(Number(place, dtype, stored))
        return self.numbers[-1]

    cdef int bind(self, list addresses, list numbers, wiring) except -1:
        cdef Buffer buffer
        cdef Number number
        cdef idx i, offset = 0
        cdef list buffer_places = None, number_places = None
        if wiring is not None:
            buffer_places, number_places = wiring
        for i, buffer in enumerate(self.given):
            if wiring is not None:
                i, offset = <tuple>buffer_places[i]
            buffer.address = <char*><size_t>addresses[i] + offset
        for number in self.numbers:
            i = number.place if wiring is None else number_places[number.place]
            number.set(numbers[i])
        return 0

    cdef int run(self) except -1:
        cdef Job job
        cdef Temporary buffer
        try:
            for job in self.jobs:
                job.execute()
        except BaseException:
            for buffer in self.temporaries:
                buffer.release()
            raise
        return 0


cdef class Executable:
    """Runs a program. Threads that do so at once each get a schedule of their own."""
    cdef object build
    cdef list idle

    def __init__(self, Schedule first, build):
        self.build, self.idle = build, [first]

    def run(self, list addresses, list numbers, wiring=None):
        cdef Schedule schedule = self.idle.pop() if self.idle else None
        if schedule is None or schedule.threads != get_threads():
            schedule = self.build()
        schedule.bind(addresses, numbers, wiring)
        schedule.run()
        self.idle.append(schedule)  # but not after Ctrl-C, which may have cancelled it
