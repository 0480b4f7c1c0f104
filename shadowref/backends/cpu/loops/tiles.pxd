from libc.stdint cimport intptr_t

from shadowref.backends.cpu.loops.codes cimport Format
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

    enum:
        ADD "SR_ADD"
        SUBTRACT "SR_SUBTRACT"
        MULTIPLY "SR_MULTIPLY"
        MAX_STEPS "SR_MAX_STEPS"

    ctypedef struct Step "sr_step":
        int operation
        const char* values
        intptr_t row_step

    ctypedef struct PanelProduct "sr_panel":
        intptr_t rows, columns, runs, run_terms
        const char* a
        const intptr_t* a_rows
        intptr_t a_row_step
        const intptr_t* a_runs
        const char* b
        intptr_t b_term_step
        char* c
        intptr_t c_row_step
        const char* start
        intptr_t start_row_step
        const char* ahead
        intptr_t ahead_bytes
        intptr_t step_count
        Step steps[MAX_STEPS]
        const char* low
        const char* high
        bint a_has_tiny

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
        bint adds

    ctypedef void (*Multiply "sr_multiply")(const Product*) noexcept nogil

    ctypedef struct Kernels "sr_kernels":
        Multiply multiply
        void (*panel)(const PanelProduct*) noexcept nogil
        void (*in_place)(const PanelProduct*) noexcept nogil
        void (*by_column)(const PanelProduct*) noexcept nogil
        void (*dots)(const Dots*) noexcept nogil
        void (*copy)(char*, idx, const char*, idx, idx, idx) noexcept nogil
        void (*transpose)(char*, idx, const char*, idx, idx, idx) noexcept nogil
        bint (*has_tiny)(const char*, idx, idx, idx) noexcept nogil

    ctypedef struct Coded "sr_coded":
        Format format
        intptr_t per_word, block_words, rows, count
        const char* words
        intptr_t pitch
        char* scales
        char* zeros
        intptr_t scales_pitch

    ctypedef struct Decoders "sr_decoders":
        void (*dots)(const Coded*, const float*, idx, float*) noexcept nogil
        void (*panel)(const Coded*, idx, idx, float*) noexcept nogil

cdef enum:
    TERMS_PER_ADDITION = 8  # the products that take as long as one addition of a map


cdef const Kernels* kernels_for(dtype) except NULL
cdef const Decoders* best_decoders() except NULL


cdef inline Multiply multiply_for(dtype) except NULL:
    return kernels_for(dtype).multiply


cdef inline idx whole_vectors(idx columns) noexcept nogil:
    """Round up to the 16 elements of the widest vector."""
    return (columns + 15) & -16
