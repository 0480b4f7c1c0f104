"""Attention's gradients, a tile of scores at a time.

A task *owns* some tokens, whose results it sums: queries for the statistics and for q,
and keys for k and v. It goes through the *other* kind a tile at a time. Tiles are laid
out as (other, own), so every step is a vector loop or a matrix product, as in
attention/fast.pyx.
"""
from libc.math cimport INFINITY
from libc.stdint cimport intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport transpose_rows
from shadowref.backends.cpu.loops.lanes cimport DISTANCE, row_sum
from shadowref.backends.cpu.loops.numbers cimport (
    exponential, hot, idx, larger, real, select
)
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Multiply, Product, multiply_for, whole_vectors
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.runtime.buffers cimport lay_out

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import widened
from shadowref.backends.cpu.plans.view import table
from shadowref.expr.attention.fast import as_scores

# What is wanted, and then the statistics of one query.
cdef enum:
    STATISTICS, AT_Q, AT_K, AT_V
cdef enum:
    HIGHEST, TOTAL, MEAN, COUNT

# The parts of a thread's scratch. Those ending in _T have a column for each own token.
# A score is a product of two rows of `depth`, and a slope of two rows of `width`.
cdef enum:
    DEEP, WIDE, OWN_DEEP_T, OWN_WIDE_T, SCORES_T, SLOPES_T, SUMS_T, MASK, FOUND, FOUND_T
    OUT, REST


# Some own tokens and some others, with the heads of the queries and of the keys.
cdef struct Tile:
    idx head, key_head, own, owned, other, others


cdef hot sweep(Backward job, real* out, Tile tile, char* scratch) noexcept nogil:
    """Do one task."""
    cdef real* sums = <real*>(scratch + job.slots[SUMS_T])
    cdef real* scores = <real*>(scratch + job.slots[SCORES_T])
    cdef real* slopes = <real*>(scratch + job.slots[SLOPES_T])
    cdef const real* deep
    cdef const real* wide
    cdef real scale = 1 if job.wanted == AT_V else <real>job.scale
    cdef idx i, pitch = job.pitch
    job.load_own(tile, scratch)
    for i in range(pitch if job.wanted == STATISTICS else 0):
        sums[HIGHEST * pitch + i] = -INFINITY
    while job.next_others(&tile):
        deep = <const real*>job.others_of(tile, False, scratch)
        wide = <const real*>job.others_of(tile, True, scratch)
        job.match(<char*>scores, <char*>deep, job.depth, OWN_DEEP_T, tile, scratch)
        if job.wanted != AT_V:
            job.match(<char*>slopes, <char*>wide, job.width, OWN_WIDE_T, tile, scratch)
        scale_and_mask(job, scores, tile, scratch)
        if job.wanted == STATISTICS:
            update_statistics(job, sums, scores, slopes, tile, scratch)
        else:
            weigh(job, slopes, scores, tile, scratch)
            mix(job, sums, slopes, scores, wide if job.wanted == AT_V else deep, tile)
    if job.wanted == STATISTICS:
        for i in range(pitch):
            sums[MEAN * pitch + i] /= sums[TOTAL * pitch + i] or 1
    else:
        for i in range(job.columns * pitch):
            sums[i] *= scale
    transpose_rows(
        <char*>out, job.columns, <char*>sums, pitch, job.columns, tile.owned,
        sizeof(real),
    )


cdef inline void scale_and_mask(
    Backward job, real* scores, Tile tile, char* scratch
) noexcept nogil:
    cdef real scale = <real>job.scale, added
    cdef const real* mask
    cdef real* row
    cdef idx i, j, first, end, own_step, other_step, pitch = job.pitch
    for i in range(tile.others * pitch):
        scores[i] *= scale
    if job.mask is not None:
        mask = <const real*>job.mask_of(tile, &own_step, &other_step, scratch)
        for j in range(tile.others):
            row = scores + j * pitch
            for i in range(tile.owned):
                added = mask[j * other_step + i * own_step]
                row[i] = added if job.mask_drops and added else row[i] + added
    for j in range(tile.others):  # what `causal` hides
        first, end = 0, tile.other + j - job.diagonal - tile.own
        if job.owns_keys:
            first, end = max(tile.other + j + job.diagonal + 1 - tile.own, 0), pitch
        for i in range(first, min(end, pitch)):
            scores[j * pitch + i] = -INFINITY


cdef inline void update_statistics(
    Backward job, real* sums, const real* scores, const real* slopes, Tile tile,
    char* scratch,
) noexcept nogil:
    """An online softmax, whose one value is the slope."""
    cdef idx i, j, pitch = job.pitch
    cdef real* highest = sums + HIGHEST * pitch
    cdef real* shift = <real*>(scratch + job.slots[FOUND_T])
    cdef real* total = shift + TOTAL * pitch
    cdef real* mean = shift + MEAN * pitch
    cdef real zero = 0, lowest = -INFINITY, power, factor
    for i in range(pitch):
        shift[i], total[i], mean[i] = highest[i], 0, 0
    for j in range(tile.others):
        for i in range(pitch):
            highest[i] = larger(scores[j * pitch + i], highest[i])
    for i in range(pitch):
        factor = shift[i]
        shift[i] = select(highest[i] == lowest, zero, highest[i])
        factor = exponential(factor - shift[i])
        sums[TOTAL * pitch + i] *= factor
        sums[MEAN * pitch + i] *= factor
    for j in range(tile.others):
        for i in range(pitch):
            power = exponential(scores[j * pitch + i] - shift[i])
            total[i] += power
            power *= slopes[j * pitch + i]
            mean[i] += select(scores[j * pitch + i] == lowest, zero, power)
    for i in range(TOTAL * pitch, COUNT * pitch):
        sums[i] += shift[i]


cdef inline void weigh(
    Backward job, real* slopes, const real* scores, Tile tile, char* scratch
) noexcept nogil:
    """Replace the slopes by the gradients at the scores, or for v by the weights."""
    cdef idx j, pitch = job.pitch
    cdef const real* found = <const real*>(scratch + job.slots[FOUND_T])
    if job.owns_keys:
        found = <const real*>job.statistics_of(
            tile.head, tile.other, tile.others, scratch
        )
    for j in range(tile.others):  # with literal steps, so that the loops use vectors
        if job.owns_keys:
            weigh_row(
                job, slopes + j * pitch, scores + j * pitch, found + j * COUNT, 0, 1
            )
        else:
            weigh_row(job, slopes + j * pitch, scores + j * pitch, found, 1, pitch)


cdef inline void weigh_row(
    Backward job, real* slopes, const real* scores, const real* found, idx step,
    idx apart,
) noexcept nogil:
    """A query's statistics are `apart`, and the next query's are `step` further."""
    cdef real zero = 0, one = 1, lowest = -INFINITY, weight
    cdef bint has_slope = job.wanted != AT_V
    cdef idx i
    for i in range(job.pitch):
        weight = exponential(scores[i] - found[i * step + HIGHEST * apart])
        weight /= found[i * step + TOTAL * apart]
        weight *= select(has_slope, slopes[i] - found[i * step + MEAN * apart], one)
        slopes[i] = select(scores[i] == lowest, zero, weight)


cdef inline void mix(
    Backward job, real* sums, const real* weights, const real* scores, const real* rows,
    Tile tile,
) noexcept nogil:
    """Add the others' rows, times their weights, to the sums."""
    cdef real zero = 0
    cdef real total = row_sum(DISTANCE, rows, rows, tile.others * job.columns, zero)
    cdef idx i, j, e, pitch = job.pitch
    cdef Product product = Product(
        job.columns, tile.others, tile.owned, <char*>rows, 1, job.columns,
        <char*>weights, <intptr_t*>job.row_offsets.first(), <char*>sums, pitch,
    )
    if total - total == 0:
        job.multiply(&product)
        return
    # The plain loop. A masked row may hold NaN, which a weight of 0 does not cancel.
    for j in range(tile.others):
        for i in range(tile.owned):
            for e in range(job.columns if scores[j * pitch + i] != -INFINITY else 0):
                sums[e * pitch + i] += (
                    weights[j * pitch + i] * rows[j * job.columns + e]
                )


cdef class Backward(Producer):
    cdef Plan q, k, v, mask, grad, statistics, row_offsets
    cdef bint mask_drops    # whether -inf in the mask stands for False
    cdef bint owns_keys
    cdef int wanted
    cdef Multiply multiply
    cdef double scale
    cdef idx queries, keys, depth, width, columns, diagonal, heads_per_key
    cdef idx tokens, tile_own, tile_others, pitch
    cdef idx slots[REST + 1]

    def __init__(self, node, q, k, v, mask, grad, statistics=None):
        self.q, self.k, self.v, self.grad = map(widened, (q, k, v, grad))
        self.produce(self.grad.dtype, node.size, node.dtype)
        self.multiply, self.scale = multiply_for(self.grad.dtype), node.scale
        self.wanted = ("statistics", "q", "k", "v").index(node.wrt)
        self.statistics, self.owns_keys = statistics, self.wanted >= AT_K
        self.queries, self.depth = node.q.shape[-2:]
        self.keys, self.width = node.v.shape[-2:]
        self.tokens, self.columns = node.shape[-2:]
        self.diagonal, self.heads_per_key = node.diagonal, node._heads_per_key()
        if mask is not None and self.keys:
            self.mask_drops = mask.dtype == bool
            self.mask = as_scores(node, mask, self.grad.dtype)
        cdef idx room = max(sizes.tile() // max(self.depth, self.width), 1)
        self.tile_own = min(sizes.tile_columns(), room, self.tokens)
        self.tile_others = min(sizes.tile_rows(), room)
        self.pitch = whole_vectors(self.tile_own)
        rows = np.arange(max(self.depth, self.width, self.tile_others), dtype=np.intp)
        self.row_offsets = table(rows * self.pitch)
        self.tasks = node.size // (self.tokens * self.columns)
        self.tasks *= ceil_div(self.tokens, self.tile_own)
        # Each term is multiplied twice.
        self.work = 2.0 * (self.depth + self.width) / TERMS_PER_ADDITION + 1
        self.work *= <double>self.pitch * (
            1 + (self.queries * self.heads_per_key if self.owns_keys else self.keys)
        )
        self.lay_out_scratch()

    def lay_out_scratch(self):
        tokens, pitch = max(self.tile_own, self.tile_others), self.pitch
        counts = {
            DEEP: tokens * self.depth, WIDE: tokens * self.width,
            OWN_DEEP_T: self.depth * pitch, OWN_WIDE_T: self.width * pitch,
            SCORES_T: self.tile_others * pitch, SLOPES_T: self.tile_others * pitch,
            SUMS_T: self.columns * pitch, MASK: self.tile_own * self.tile_others,
            FOUND: tokens * COUNT, FOUND_T: COUNT * pitch,
            OUT: self.tile_own * self.columns,
        }
        lay_out(self.slots, counts, self.itemsize)
        operands = self.q, self.k, self.v, self.mask, self.grad, self.statistics
        self.scratch = self.slots[REST] + max([p.scratch for p in operands if p])

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx tiles = ceil_div(self.tokens, self.tile_own), head = task // tiles
        cdef Tile tile = Tile(head, head, task % tiles * self.tile_own, 0, 0, 0)
        tile.owned = min(self.tile_own, self.tokens - tile.own)
        if self.owns_keys:
            tile.head *= self.heads_per_key
        else:
            tile.key_head //= self.heads_per_key
        cdef idx start = (head * self.tokens + tile.own) * self.columns
        cdef char* out = self.destination(start, scratch + self.slots[OUT])
        if self.itemsize == 4:
            sweep(self, <float*>out, tile, scratch)
        else:
            sweep(self, <double*>out, tile, scratch)
        self.emit(start, tile.owned * self.columns, out, scratch + self.slots[REST])

    cdef void load_own(self, Tile tile, char* scratch) noexcept nogil:
        """Clear the sums, and lay the own tokens' rows out as columns."""
        cdef idx first = self.slots[OWN_DEEP_T], size = self.itemsize, columns
        cdef bint is_wide
        memset(scratch + first, 0, self.slots[OUT] - first)
        for is_wide in (False, True):
            columns = self.width if is_wide else self.depth
            transpose_rows(
                scratch + self.slots[OWN_DEEP_T + is_wide], self.pitch,
                self.rows_of(
                    self.owns_keys, is_wide, tile, tile.own, tile.owned, scratch
                ),
                columns, tile.owned, columns, size,
            )
        if self.wanted == AT_Q:
            transpose_rows(
                scratch + self.slots[FOUND_T], self.pitch,
                self.statistics_of(tile.head, tile.own, tile.owned, scratch),
                COUNT, tile.owned, COUNT, size,
            )

    cdef bint next_others(self, Tile* tile) noexcept nogil:
        """Move on, past the tiles that `causal` hides, and to the next head."""
        cdef idx first = 0, end = min(tile.own + tile.owned + self.diagonal, self.keys)
        if self.owns_keys:
            first, end = max(tile.own - self.diagonal, 0), self.queries
        tile.other = max(tile.other + tile.others, first)
        if (
            self.owns_keys
            and tile.other >= end
            and (tile.head + 1) % self.heads_per_key
        ):
            tile.head, tile.other = tile.head + 1, first
        tile.others = min(self.tile_others, end - tile.other)
        return tile.others > 0 and not self.cancellation.requested

    cdef void match(
        self, char* out, const char* rows, idx terms, int own, Tile tile, char* scratch
    ) noexcept nogil:
        """Multiply each of the others' rows by each own one."""
        cdef Product product = Product(
            tile.others, terms, tile.owned, rows, terms, 1, scratch + self.slots[own],
            <intptr_t*>self.row_offsets.first(), out, self.pitch,
        )
        memset(out, 0, tile.others * self.pitch * self.itemsize)
        self.multiply(&product)

    cdef const char* others_of(
        self, Tile tile, bint is_wide, char* scratch
    ) noexcept nogil:
        return self.rows_of(
            not self.owns_keys, is_wide, tile, tile.other, tile.others, scratch
        )

    cdef const char* rows_of(
        self, bint of_keys, bint is_wide, Tile tile, idx first, idx count, char* scratch
    ) noexcept nogil:
        """Give rows of k or v, or else of q or the gradient."""
        cdef idx columns = self.width if is_wide else self.depth
        cdef char* buf = scratch + self.slots[DEEP + is_wide]
        cdef char* rest = scratch + self.slots[REST]
        first += tile.key_head * self.keys if of_keys else tile.head * self.queries
        first, count = first * columns, count * columns
        if not count:
            return buf
        if of_keys and is_wide:
            return self.v.read(first, count, buf, rest)
        if of_keys:
            return self.k.read(first, count, buf, rest)
        if is_wide:
            return self.grad.read(first, count, buf, rest)
        return self.q.read(first, count, buf, rest)

    cdef const char* statistics_of(
        self, idx head, idx query, idx queries, char* scratch
    ) noexcept nogil:
        return self.statistics.read(
            (head * self.queries + query) * COUNT, queries * COUNT,
            scratch + self.slots[FOUND], scratch + self.slots[REST],
        )

    cdef const char* mask_of(
        self, Tile tile, idx* own_step, idx* other_step, char* scratch
    ) noexcept nogil:
        cdef idx* query_step = own_step
        cdef idx query = tile.own, queries = tile.owned
        cdef idx key = tile.other, keys = tile.others
        own_step[0] = other_step[0] = 1
        if self.owns_keys:
            query, queries, key, keys = key, keys, query, queries
            query_step = other_step
        query_step[0] = self.keys
        return self.mask.read_rows(
            (tile.head * self.queries + query) * self.keys + key, queries, keys,
            query_step, scratch + self.slots[MASK], scratch + self.slots[REST],
        )


def plan(node, *operands):
    return Backward(node, *operands)
