"""Joining the results of attention over parts of the keys.

Each part's result is a mean of its values. The whole is a mean of those, in which a
part weighs as much as its keys did: its total, rescaled to the highest score of all.
"""
from libc.math cimport INFINITY

from shadowref.backends.cpu.loops.numbers cimport exponential, hot, idx, larger, real
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport scratch_bytes


cdef hot merge(Merge job, real* out, idx row) noexcept nogil:
    cdef const real* results = <const real*>job.results.first()
    cdef const real* statistics = <const real*>job.statistics.first()
    cdef real highest = -INFINITY, total = 0, weight
    cdef idx e, part, place, width = job.width
    for part in range(job.parts):
        highest = larger(statistics[2 * (part * job.tasks + row)], highest)
    for e in range(width):
        out[e] = 0
    for part in range(job.parts):
        place = part * job.tasks + row
        if statistics[2 * place + 1] != 0:  # or else it has seen no key
            weight = exponential(statistics[2 * place] - highest)
            weight *= statistics[2 * place + 1]
            total += weight
            for e in range(width):
                out[e] += weight * results[place * width + e]
    for e in range(width if total != 0 else 0):
        out[e] /= total


cdef class Merge(Producer):
    """A task is one query."""
    cdef Leaf results, statistics
    cdef idx parts, width, slot

    def __init__(self, node, Leaf results, Leaf statistics):
        self.results, self.statistics = results, statistics
        self.parts, self.width = results.size // node.size, node.shape[-1]
        self.produce(results.dtype, node.size, node.dtype)
        self.tasks, self.work = node.size // self.width, self.parts * self.width
        self.scratch = self.slot = scratch_bytes(self.width, self.itemsize)

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        if self.itemsize == 4:
            merge(self, <float*>scratch, task)
        else:
            merge(self, <double*>scratch, task)
        self.emit(task * self.width, self.width, scratch, scratch + self.slot)
