# Sums along one row, for the norms, the softmaxes and attention.
from shadowref.backends.cpu.loops.numbers cimport (
    __builtin_prefetch, exponential, idx, real, select, sr_moderate_exp32
)

cdef enum Term:
    DISTANCE        # x - centre
    SQUARE          # (x - centre) ** 2
    POWER           # exp(x - centre), where the centre is the highest x
    PRODUCT         # x * other

cdef enum:
    LANES = 32


cdef inline real term(
    Term kind, const real* x, const real* other, idx i, real centre
) noexcept nogil:
    if kind == PRODUCT:
        return x[i] * other[i]
    cdef real distance = x[i] - centre, least = -86
    if kind == POWER and real is float:
        # The sum is at least 1, so a tiny term may be raised to spare exp its checks.
        return sr_moderate_exp32(<float>select(distance < least, least, distance))
    if kind == POWER:
        return exponential(distance)
    return distance * distance if kind == SQUARE else distance


cdef inline real row_sum(
    Term kind, const real* x, const real* other, idx n, real centre
) noexcept nogil:
    """Keep many running sums, since a compiler may not reorder one to use vectors.

    `kind` must be a literal. With POWER or SQUARE, `x` is in the cache by now, and
    `other` is memory that will be wanted next. That is fetched meanwhile, since the bus
    would stand idle.
    """
    cdef real lanes[LANES]
    cdef real total = 0, zero = 0
    cdef idx i = 0
    cdef int lane, done
    if n < LANES:
        for i in range(n):
            total += term(kind, x, other, i, centre)
        return total
    for lane in range(LANES):
        lanes[lane] = 0
    while i + LANES <= n:
        for lane in range(0, LANES if kind == POWER or kind == SQUARE else 0, 16):
            __builtin_prefetch(other + i + lane)
        for lane in range(LANES):
            lanes[lane] += term(kind, x, other, i + lane, centre)
        i += LANES
    if i < n:  # one more whole step, which overlaps the last, has no scalar tail
        done = LANES - (n - i)
        for lane in range(LANES):
            total = term(kind, x, other, n - LANES + lane, centre)
            lanes[lane] += select(lane < done, zero, total)
    for lane in range(16):
        lanes[lane] += lanes[lane + 16]
    for lane in range(8):
        lanes[lane] += lanes[lane + 8]
    for lane in range(4):
        lanes[lane] += lanes[lane + 4]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
