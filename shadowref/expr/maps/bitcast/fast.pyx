"""Nothing is computed. The same bytes are handed on under another dtype."""
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport Plan


cdef class Bitcast(Plan):
    cdef Plan src

    def __init__(self, Plan src, dtype):
        self.src = src
        self.setup(dtype, src.size, src.cost, src.scratch)
        self.granularity = src.granularity

    cdef const char* read(
        self, idx start, idx count, char* buf, char* scratch
    ) noexcept nogil:
        return self.src.read(start, count, buf, scratch)


def plan(node, src):
    return Bitcast(src, node.dtype)
