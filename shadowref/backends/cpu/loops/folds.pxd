from libc.stdint cimport uint64_t

from shadowref.backends.cpu.loops.numbers cimport idx


# Rows of windows: out[r * out_pitch + i] is the fold, over j < size, of
# src[r * src_pitch + i * stride + j * step]. All in elements.
cdef struct Pattern:
    idx rows, out_pitch, src_pitch
    idx count, stride
    idx size, step

ctypedef void (*FoldLoop)(
    int how, char* out, const char* src, const Pattern* pattern
) noexcept nogil
ctypedef void (*MergeLoop)(int how, char* out, const char* src, idx n) noexcept nogil


cdef class Fold:
    cdef int how
    cdef idx itemsize
    cdef uint64_t identity      # its bytes
    cdef FoldLoop fold_loop
    cdef MergeLoop merge_loop

    cdef void windows(self, char* out, const char* src, Pattern p) noexcept nogil
    cdef void merge(self, char* out, const char* src, idx n) noexcept nogil
