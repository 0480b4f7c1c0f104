from libc.stdint cimport uint32_t

cdef extern from "format.h" nogil:
    ctypedef struct Format "sr_format":
        bint is_float
        uint32_t sign, size_mask
        uint32_t flip
        float offset
        int dropped
        uint32_t rebias
        float smallest_normal
        uint32_t special_mask, special_code, special_bits
        float values[16]


cdef Format format_of(dtype) except *
