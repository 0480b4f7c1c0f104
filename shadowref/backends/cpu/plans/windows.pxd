# core.windows.Windows, for use without the GIL.
from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.plans.plan cimport ceil_div, floor_div


cdef struct Windows:
    idx extent, size, stride, before, number
    idx live                        # windows from this one on are empty
    idx first_whole, end_whole      # windows in this range are not cut off


cdef inline Windows c_windows(windows) except *:
    cdef Windows w
    windows = windows.clamped()
    w.extent, w.size, w.stride, w.before, w.number, _ = windows
    w.live = windows.live
    w.first_whole = ceil_div(w.before, w.stride)
    w.end_whole = floor_div(w.extent + w.before - w.size, w.stride) + 1
    return w


cdef inline idx start_of(const Windows* w, idx i) noexcept nogil:
    """The first position that window i reads."""
    return max(i * w.stride - w.before, 0) if i < w.live else w.extent


cdef inline idx end_of(const Windows* w, idx i) noexcept nogil:
    """The position after the last that window i reads."""
    if i >= w.live:
        return w.extent
    return min(max(i * w.stride - w.before + w.size, 0), w.extent)


cdef inline idx alike_from(const Windows* w, idx i, idx end) noexcept nogil:
    """How many windows from i on, and before `end`, have the same size as i."""
    if w.first_whole <= i < w.end_whole:
        return min(w.end_whole, end) - i
    return end - i if i >= w.live else 1


cdef inline idx first_covering(const Windows* w, idx position) noexcept nogil:
    return max(floor_div(position + w.before - w.size, w.stride) + 1, 0)


cdef inline idx end_covering(const Windows* w, idx position) noexcept nogil:
    return min((position + w.before) // w.stride + 1, w.live)
