"""Layer, RMS and group norm. Each standardises rows, and scales and shifts channels."""
from libc.math cimport sqrt

from shadowref.backends.cpu.loops.lanes cimport DISTANCE, SQUARE, row_sum
from shadowref.backends.cpu.loops.numbers cimport hot, idx, real
from shadowref.backends.cpu.plans.plan cimport Plan
from shadowref.backends.cpu.plans.rows cimport Piece, Rows, Summary

from shadowref.backends.cpu.plans.maps import widened
from shadowref.backends.cpu.plans.save import stored
from shadowref.backends.cpu.plans.view import constant


cdef hot moments(const real* x, idx n, bint centred, Summary* out) noexcept nogil:
    cdef real mean = 0
    cdef double rest = 0
    if centred:
        mean = row_sum(DISTANCE, x, x, n, mean) / <real>n
    cdef double squares = row_sum(SQUARE, x, x + n, n, mean)
    if squares < <double>mean * mean * n:
        # Far from 0 the mean's rounding matters. The distances from it show how much.
        rest = row_sum(DISTANCE, x, x, n, mean) / <double>n
        squares = max(squares - n * rest * rest, 0)
    out[0] = Summary(n, mean + rest, squares)


cdef inline void standardise(
    real* out, const real* x, idx n, double mean, real scale,
    const real* weight, idx weight_step, const real* bias, idx bias_step,
) noexcept nogil:
    # The mean in two parts, since one float may not tell the elements from it.
    cdef real high = <real>mean, low = <real>(mean - high)
    cdef real w = weight[0], b = bias[0]
    cdef idx i
    for i in range(n):
        out[i] = (
            (x[i] - high - low) * scale * (weight[i] if weight_step else w)
            + (bias[i] if bias_step else b)
        )


cdef hot normalise(Norm job, real* out, Piece piece, Summary summary) noexcept nogil:
    cdef const real* x = <const real*>piece.values
    cdef real scale = <real>(1 / sqrt(summary.total / summary.count + job.eps))
    cdef idx n, done = 0, place = piece.column
    if job.groups > 1:  # a division takes as long as a short row
        place += piece.row % job.groups * job.width
    cdef idx channel = place // job.area if job.area > 1 else place
    cdef const real* weight = <real*>job.weight.first() + channel * job.has_weight
    cdef const real* bias = <real*>job.bias.first() + channel * job.has_bias
    cdef double mean = summary.centre
    if job.area == 1:  # each element is a channel. Literal steps make vector loops.
        n = piece.count
        if job.has_weight and job.has_bias:
            standardise(out, x, n, mean, scale, weight, 1, bias, 1)
        elif job.has_weight:
            standardise(out, x, n, mean, scale, weight, 1, bias, 0)
        else:
            standardise(out, x, n, mean, scale, weight, 0, bias, job.has_bias)
        return
    while done < piece.count:
        n = min(piece.count - done, job.area - (place + done) % job.area)
        standardise(out + done, x + done, n, mean, scale, weight, 0, bias, 0)
        weight += job.has_weight
        bias += job.has_bias
        done += n


cdef class Norm(Rows):
    """A row is one of `groups` groups of channels. A channel has `area` elements."""
    cdef Plan weight, bias
    cdef bint has_weight, has_bias, centred
    cdef idx groups, area
    cdef double eps

    def __init__(
        self, src, weight, bias, eps, width, *, groups=1, area=1, centred=True
    ):
        self.over(src, width, src.dtype, False)
        self.eps, self.groups, self.area, self.centred = eps, groups, area, centred
        self.has_weight, self.has_bias = weight is not None, bias is not None
        self.weight = in_memory(weight, 1, self.src.dtype)
        self.bias = in_memory(bias, 0, self.src.dtype)

    cdef Summary summarise(self, Piece piece) noexcept nogil:
        cdef Summary found
        if self.itemsize == 4:
            moments(<float*>piece.values, piece.count, self.centred, &found)
        else:
            moments(<double*>piece.values, piece.count, self.centred, &found)
        return found

    cdef Summary merge(self, Summary a, Summary b) noexcept nogil:
        """Chan's rule: each part's squares grow by its distance from the joint mean."""
        cdef double count = a.count + b.count, gap = b.centre - a.centre
        cdef double between = gap * gap * (a.count / count * b.count)
        cdef double mean = a.centre + gap * (b.count / count)
        return Summary(count, mean, a.total + b.total + between)

    cdef void write(self, Piece piece, Summary summary) noexcept nogil:
        if self.itemsize == 4:
            normalise(self, <float*>piece.out, piece, summary)
        else:
            normalise(self, <double*>piece.out, piece, summary)


def in_memory(vector, otherwise, dtype):
    if vector is None:
        return constant(otherwise, dtype, 1)
    return stored(widened(vector), "a weight or a bias")
