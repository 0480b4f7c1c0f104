from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.tiles cimport MAX_STEPS, PanelProduct, Step
from shadowref.backends.cpu.plans.plan cimport Plan


cdef class LastSteps:
    cdef Plan low, high
    cdef list operands
    cdef void* plans[MAX_STEPS]     # the same, for use without the GIL
    cdef Step steps[MAX_STEPS]
    cdef idx count

    cdef void ask(self, PanelProduct* p, idx row, idx column) noexcept nogil
