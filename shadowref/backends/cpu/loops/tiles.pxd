from libc.stdint cimport intptr_t

from shadowref.backends.cpu.loops.numbers cimport idx

cdef extern from "product.h" nogil:
    ctypedef struct Product "sr_product":
        intptr_t rows
        intptr_t terms
        intptr_t columns
        const char* a
        intptr_t a_row_step
        intptr_t a_term_step
        const char* b
        const intptr_t* b_offsets
        char* c
        intptr_t c_row_step

    ctypedef void (*Multiply "sr_multiply")(const Product*) noexcept nogil

    ctypedef struct Dots "sr_dots":
        intptr_t rows
        intptr_t terms
        intptr_t columns
        const char* a
        intptr_t a_row_step
        const char* b
        intptr_t b_row_step
        char* c
        intptr_t c_row_step
        intptr_t c_column_step

    ctypedef void (*MultiplyDots "sr_multiply_dots")(const Dots*) noexcept nogil

cdef enum:
    TERMS_PER_ADDITION = 8  # the products that take as long as one addition of a map


cdef Multiply multiply_for(dtype) except NULL
cdef MultiplyDots dots_for(dtype) except NULL


cdef inline idx whole_vectors(idx columns) noexcept nogil:
    """Round up to the 16 elements of the widest vector."""
    return (columns + 15) & -16
