cdef void hold_to_one_thread() noexcept
cdef void release() noexcept
