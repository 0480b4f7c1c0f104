"""A norm's three gradients in one visit to each row. The plain loop is:

    for x, g in rows:
        standard = (x - mean(x)) * scale
        at_weight += g * standard
        at_bias += g
        g = g * weight
        at_x = (g - mean(g) - standard * mean(g * standard)) * scale

That takes three sweeps: for the mean, for the other sums, and for the gradients. A row
stays in the cache throughout, so taking its statistics again costs no trip to memory.
One that is too long for that is fetched in pieces, for each sweep. Each task has its
own sums at the weight and the bias, and those are added in order.
"""
from libc.math cimport sqrt
from libc.string cimport memset

from shadowref.backends.cpu.loops.lanes cimport DISTANCE, row_sum
from shadowref.backends.cpu.loops.numbers cimport hot, idx, real
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport lay_out
from shadowref.backends.cpu.runtime.driver cimport Job

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.save import save, stored
from shadowref.backends.cpu.plans.view import constant, temporary
from shadowref.backends.cpu.runtime import schedule
from shadowref.core.reducers import SUM

cdef extern from "norm_gradient.h" nogil:
    ctypedef struct Sums "sr_row_sums":
        double mean, distances, squares, plain, product
    ctypedef struct Row "sr_row":
        double mean, scale, shift, slope
    void sr_add_to_row32(Sums*, void*, void*, void*, int, idx, idx)
    void sr_add_to_row64(Sums*, void*, void*, void*, int, idx, idx)
    void sr_finish_row32(Row*, void*, void*, void*, int, idx, idx, void*, void*, void*)
    void sr_finish_row64(Row*, void*, void*, void*, int, idx, idx, void*, void*, void*)

cdef enum:
    COST = 20           # additions for each element
    # With fewer rows than this in a task, its sums would be a large part of its work.
    GOOD_ROWS = 32
    ENOUGH_TASKS = 16
    MAX_BAND_ROWS = 64

# The parts of a thread's scratch.
cdef enum:
    SRC, GRAD, UNREAD, REST


# Part of a long row, or all of some short ones.
cdef struct Piece:
    idx row, rows, column, count
    char* src
    char* grad


cdef hot visit(
    NormGradients job, real* at_weight, idx first, idx rows, char* scratch
) noexcept nogil:
    """Take some short rows, or one long one, through the three sweeps.

    Each step of a row waits for the one before, but rows can overlap one another.
    """
    cdef Sums sums[MAX_BAND_ROWS]
    cdef Row found[MAX_BAND_ROWS]
    cdef idx y, n, pieces = ceil_div(job.width, job.capacity) if job.is_long else 1
    cdef real zero = 0
    cdef real* x
    cdef Piece piece = job.piece(first, rows, 0, not job.is_long, scratch)
    for y in range(rows):
        sums[y] = Sums(0, 0, 0, 0, 0)
    for n in range(pieces if job.centred else 0):
        if n:
            piece = job.piece(first, rows, n, False, scratch)
        for y in range(rows):
            x = <real*>piece.src + y * piece.count
            sums[y].mean += row_sum(DISTANCE, x, x, piece.count, zero) * job.share
    for y in range(rows):
        sums[y].mean = <real>sums[y].mean  # the distances from it will correct it
    for n in range(pieces):
        if job.is_long:
            piece = job.piece(first, rows, n, True, scratch)
        add_to_rows(job, <real*>piece.src, sums, piece)
    for y in range(rows):
        found[y] = settled(job, sums[y])
    for n in range(pieces):
        if job.is_long:
            piece = job.piece(first, rows, n, True, scratch)
        finish_rows(job, at_weight, found, piece, scratch)


cdef inline void add_to_rows(
    NormGradients job, real* x, Sums* sums, Piece piece
) noexcept nogil:
    cdef real* grad = <real*>piece.grad
    cdef real* weight = <real*>job.weight.first()
    cdef idx y, n, done, place, ahead = piece.rows * job.width
    for y in range(piece.rows):
        done, place = 0, job.place_of(piece.row + y) + piece.column
        if job.area == 1:  # each element is a channel
            add_to_row(sums + y, x, grad, weight + place, 1, piece.count, ahead)
        while job.area > 1 and done < piece.count:
            n = job.in_channel(piece, done)
            add_to_row(
                sums + y, x + done, grad + done, weight + (place + done) // job.area,
                0, n, ahead,
            )
            done += n
        x, grad = x + piece.count, grad + piece.count


cdef inline Row settled(NormGradients job, Sums sums) noexcept nogil:
    """Correct the mean by the mean distance from it, and find a row's other numbers."""
    cdef double rest = sums.distances * job.share if job.centred else 0
    cdef double variance = sums.squares * job.share - rest * rest
    cdef double scale = 1 / sqrt((0 if variance < 0 else variance) + job.eps)
    cdef double shift = sums.plain * job.share if job.centred else 0
    cdef double slope = (sums.product * job.share - rest * shift) * scale
    return Row(sums.mean + rest, scale, shift, slope)


cdef inline void finish_rows(
    NormGradients job, real* at_weight, Row* rows, Piece piece, char* scratch
) noexcept nogil:
    cdef real* x = <real*>piece.src
    cdef real* grad = <real*>piece.grad
    cdef real* weight = <real*>job.weight.first()
    cdef real* at_x = <real*>(scratch + job.slots[UNREAD])
    cdef real* at_bias = at_weight + job.channels
    cdef idx y, n, c, done, place, ahead = piece.rows * job.width
    if job.at_src is not None:
        at_x = <real*>job.at_src.first() + piece.row * job.width + piece.column
    for y in range(piece.rows):
        done, place = 0, job.place_of(piece.row + y) + piece.column
        if job.area == 1:
            finish_row(
                rows + y, x, grad, weight + place, 1, piece.count, ahead,
                at_x, at_weight + place, at_bias + place,
            )
        while job.area > 1 and done < piece.count:
            n, c = job.in_channel(piece, done), (place + done) // job.area
            finish_row(
                rows + y, x + done, grad + done, weight + c, 0, n, ahead,
                at_x + done, at_weight + c, at_bias + c,
            )
            done += n
        at_x, x, grad = at_x + piece.count, x + piece.count, grad + piece.count


cdef inline void add_to_row(
    Sums* sums, real* x, real* grad, real* weight, int step, idx n, idx ahead
) noexcept nogil:
    if real is float:
        sr_add_to_row32(sums, x, grad, weight, step, n, ahead)
    else:
        sr_add_to_row64(sums, x, grad, weight, step, n, ahead)


cdef inline void finish_row(
    Row* row, real* x, real* grad, real* weight, int step, idx n, idx ahead,
    real* at_x, real* at_weight, real* at_bias,
) noexcept nogil:
    if real is float:
        sr_finish_row32(row, x, grad, weight, step, n, ahead, at_x, at_weight, at_bias)
    else:
        sr_finish_row64(row, x, grad, weight, step, n, ahead, at_x, at_weight, at_bias)


cdef class NormGradients(Job):
    """A row is one of `groups` groups of channels. A channel has `area` elements."""
    cdef Plan src, grad, weight
    cdef Leaf at_src    # or None
    cdef Leaf sums      # (tasks, 2, channels): at the weight, and at the bias
    cdef bint centred, is_long
    cdef double eps, share
    cdef idx rows, width, groups, area, channels, band_rows, task_rows, capacity
    cdef idx slots[REST + 1]

    def __init__(self, node, Plan src, weight, Plan grad):
        self.src, self.grad, self.eps, self.centred = src, grad, node.eps, node.centred
        self.groups, per_group, self.area = node._row_shape()
        self.channels, self.width = self.groups * per_group, per_group * self.area
        if weight is None:
            weight = constant(1, src.dtype, self.channels)
        self.weight, self.share = stored(weight, "a weight"), 1.0 / self.width
        self.rows, self.capacity = src.size // self.width, sizes.band()
        self.is_long = self.width > self.capacity
        self.band_rows = sizes.stream_bytes() // src.itemsize // self.width
        self.band_rows = min(max(self.band_rows, 1), MAX_BAND_ROWS)
        self.task_rows = max(
            sizes.tile() // self.width, min(self.rows // ENOUGH_TASKS, GOOD_ROWS), 1
        )
        self.tasks = ceil_div(self.rows, self.task_rows)
        self.work = COST + src.cost + grad.cost
        self.work *= min(self.task_rows, self.rows) * self.width
        lay_out(self.slots, dict.fromkeys(range(REST), self.capacity), src.itemsize)
        self.scratch = self.slots[REST] + max(src.scratch, grad.scratch)

    def write(self, targets):
        """Add the jobs that compute the gradients which `targets` names."""
        dtype, channels = self.src.dtype, self.channels
        self.at_src = targets.get("src")
        if self.at_src is not None and not self.at_src.is_dense:
            self.at_src = temporary(self.src.size, dtype, "the gradient, in row order")
        self.sums = temporary(self.tasks * 2 * channels, dtype, "each task's sums")
        schedule.current().add(self)
        if self.at_src is not targets.get("src"):
            save(self.at_src, targets["src"])
        size = dtype.itemsize
        for place, name in enumerate(("weight", "bias")):
            if name in targets:
                own = self.sums.restride(
                    (self.tasks, channels), (2 * channels * size, size),
                    place * channels * size,
                )
                save(reduce_axis(own, SUM, 1, self.tasks, channels), targets[name])

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx size = 2 * self.channels * self.src.itemsize
        cdef char* sums = <char*>memset(self.sums.first() + task * size, 0, size)
        cdef idx row = task * self.task_rows, end = min(row + self.task_rows, self.rows)
        cdef idx rows
        while row < end:
            rows = min(self.band_rows, end - row)
            if self.src.itemsize == 4:
                visit(self, <float*>sums, row, rows, scratch)
            else:
                visit(self, <double*>sums, row, rows, scratch)
            row += rows

    cdef Piece piece(
        self, idx row, idx rows, idx number, bint with_grad, char* scratch
    ) noexcept nogil:
        """Fetch a piece. After Ctrl-C it is empty, so that a long row ends soon."""
        cdef idx column = number * self.capacity, start = row * self.width + column
        cdef idx count = min(self.capacity, self.width - column)
        cdef char* rest = scratch + self.slots[REST]
        count = 0 if self.cancellation.requested else count
        cdef Piece piece = Piece(row, rows, column, count, scratch, scratch)
        if count:
            piece.src = <char*>self.src.read(start, rows * count, scratch, rest)
        if count and with_grad:
            piece.grad = <char*>self.grad.read(
                start, rows * count, scratch + self.slots[GRAD], rest
            )
        return piece

    cdef inline idx place_of(self, idx row) noexcept nogil:
        """Return where a row starts, among the elements of all the channels."""
        # A division takes as long as a short row.
        return 0 if self.groups == 1 else row % self.groups * self.width

    cdef inline idx in_channel(self, Piece piece, idx done) noexcept nogil:
        """Count a piece's elements from `done` on that lie in one channel."""
        return min(piece.count - done, self.area - (piece.column + done) % self.area)


def launch(node, out, src, weight, grad):
    if src.size:
        NormGradients(node, src, weight, grad).write(out.leaves)
        return
    for leaf in out.leaves.values():  # uncounted: `grad` gives these zeros itself
        save(constant(0, leaf.dtype, leaf.size), leaf)  # uncounted: the same
