"""Attention a tile of keys at a time, with an *online* softmax.

For each query it keeps the highest score so far, the sum of exp(score - highest), and
the sum of those weights times the values. When a tile raises the highest score, both
sums are rescaled. So only one tile of scores ever exists, and the division comes last.

`one_query` is the plain loop. `many_queries` lays its tiles out as (keys, queries), so
that every step is a vector loop across the queries, and both sums of products are
matrix products. It also gives the statistics, if a backward pass is going to read them.
"""
from libc.math cimport INFINITY
from libc.stdint cimport intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport transpose_rows
from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.lanes cimport DISTANCE, row_sum
from shadowref.backends.cpu.loops.numbers cimport (
    exponential, hot, idx, larger, real, select
)
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Dots, Kernels, Product, kernels_for, whole_vectors
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.producer cimport Producer
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport lay_out

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.plans.maps import apply, cast, widened
from shadowref.backends.cpu.plans.remap import stretched
from shadowref.backends.cpu.plans.save import save
from shadowref.backends.cpu.plans.view import constant, table, temporary
from shadowref.core import ops
from shadowref.core.reducers import MAXIMUM

cdef enum:
    COLUMNS = 64            # of the values, whose sums one query keeps in registers
    FEW_QUERIES = 4         # fewer would leave most of each vector idle

# The parts of a thread's scratch. Those that end in _T have a column for each query.
cdef enum:
    QUERIES, QUERIES_T, KEYS, VALUES, MASK, MASK_T, SCORES_T, SUMS_T, STATISTICS_T, OUT
    REST


# Some queries of one head, and some of its keys.
cdef struct Tile:
    idx head, query, queries, key, keys


cdef hot one_query(
    Attention job, real* out, const real* q, Tile tile, char* scratch
) noexcept nogil:
    cdef real* scores = <real*>(scratch + job.slots[SCORES_T])
    cdef real highest = -INFINITY, total = 0, zero = 0, raised, factor
    cdef real* weights = <real*>(scratch + job.slots[MASK_T])
    cdef real* sums = <real*>(scratch + job.slots[VALUES]) + job.tile_keys * job.width
    cdef const real* v
    cdef idx j, e
    memset(out, 0, job.width * sizeof(real))
    while job.next_keys(&tile):
        score_one_query(job, scores, q, tile, scratch)
        job.maximum.windows(
            <char*>&raised, <char*>scores, Pattern(1, 0, 0, 1, 1, tile.keys, 1)
        )
        raised = larger(raised, highest)
        if raised == -INFINITY:  # all masked so far, and -inf less -inf would be NaN
            continue
        for j in range(tile.keys):
            weights[j] = exponential(scores[j] - raised)
        v = <const real*>job.rows_of(job.v, job.width, tile, VALUES, scratch)
        mix_values(sums, weights, scores, v, tile.keys, job.width)
        factor, highest = exponential(highest - raised), raised
        total = total * factor + row_sum(DISTANCE, weights, weights, tile.keys, zero)
        for e in range(job.width):
            out[e] = out[e] * factor + sums[e]
    for e in range(job.width if total != 0 else 0):
        out[e] /= total


cdef inline void mix_values(
    real* sums, const real* weights, const real* scores, const real* v,
    idx keys, idx width,
) noexcept nogil:
    """Add up the weighted values, for as many columns at a time as fit registers."""
    cdef idx e = 0
    while e < width:
        if width - e >= COLUMNS:  # a literal, so that the loop over them is unrolled
            e += mix_columns(sums + e, weights, scores, v + e, keys, width, COLUMNS)
        elif width - e >= 32:
            e += mix_columns(sums + e, weights, scores, v + e, keys, width, 32)
        elif width - e >= 16:
            e += mix_columns(sums + e, weights, scores, v + e, keys, width, 16)
        else:
            e += mix_columns(sums + e, weights, scores, v + e, keys, width, width - e)


cdef inline idx mix_columns(
    real* out, const real* weights, const real* scores, const real* v,
    idx keys, idx width, idx columns,
) noexcept nogil:
    cdef real sums[COLUMNS]
    cdef idx j, e
    for e in range(columns):
        sums[e] = 0
    for j in range(keys):
        if scores[j] != -INFINITY:  # its value may be NaN, which 0 does not cancel
            for e in range(columns):
                sums[e] += weights[j] * v[j * width + e]
    for e in range(columns):
        out[e] = sums[e]
    return columns


cdef inline void score_one_query(
    Attention job, real* scores, const real* q, Tile tile, char* scratch
) noexcept nogil:
    cdef const real* k = <const real*>job.rows_of(job.k, job.depth, tile, KEYS, scratch)
    cdef const real* mask
    cdef real scale = <real>job.scale
    cdef idx j, pitch
    cdef Dots dots = Dots(
        1, job.depth, tile.keys, <char*>q, 0, <char*>k, job.depth, <char*>scores, 0, 1,
        False,
    )
    job.kernels.dots(&dots)
    for j in range(tile.keys):
        scores[j] *= scale
    if job.mask is not None:
        mask = <const real*>job.mask_of(tile, &pitch, scratch)
        for j in range(tile.keys):
            scores[j] = mask[j] if job.mask_drops and mask[j] else scores[j] + mask[j]


cdef hot many_queries(
    Attention job, real* out, const real* q, Tile tile, char* scratch
) noexcept nogil:
    cdef idx i, e, pitch = job.pitch, size = sizeof(real)
    cdef char* queries = scratch + job.slots[QUERIES_T]
    cdef real* scores = <real*>(scratch + job.slots[SCORES_T])
    cdef real* sums = <real*>(scratch + job.slots[SUMS_T])
    cdef real* highest = <real*>(scratch + job.slots[STATISTICS_T])
    cdef real* total = highest + pitch
    cdef intptr_t* rows = <intptr_t*>job.row_offsets.first()
    cdef Product product
    memset(queries, 0, job.depth * pitch * size)
    transpose_rows(
        queries, pitch, <const char*>q, job.depth, tile.queries, job.depth, size
    )
    memset(sums, 0, job.width * pitch * size)
    for i in range(pitch):
        highest[i], total[i] = -INFINITY, 0
    while job.next_keys(&tile):
        memset(scores, 0, tile.keys * pitch * size)
        product = Product(
            tile.keys, job.depth, tile.queries,
            job.rows_of(job.k, job.depth, tile, KEYS, scratch), job.depth, 1,
            queries, rows, <char*>scores, pitch,
        )
        job.kernels.multiply(&product)
        scale_and_mask(job, scores, tile, scratch)
        update_softmax(job, scores, sums, highest, tile)
        product = Product(
            job.width, tile.keys, tile.queries,
            job.rows_of(job.v, job.width, tile, VALUES, scratch), 1, job.width,
            <char*>scores, rows, <char*>sums, pitch,
        )
        job.kernels.multiply(&product)
    for e in range(job.width):
        for i in range(pitch):
            sums[e * pitch + i] /= total[i]
    transpose_rows(
        <char*>out, job.width, <char*>sums, pitch, job.width, tile.queries, size
    )
    cdef char* pairs = <char*>(total + pitch)
    if job.statistics is not None:
        transpose_rows(pairs, 2, <char*>highest, pitch, 2, tile.queries, size)
        i = tile.head * job.queries + tile.query
        job.statistics.write(2 * i, 2 * tile.queries, pairs)


cdef inline void scale_and_mask(
    Attention job, real* scores, Tile tile, char* scratch
) noexcept nogil:
    cdef real* added = <real*>(scratch + job.slots[MASK_T])
    cdef real scale = <real>job.scale
    cdef const char* mask
    cdef idx i, j, mask_pitch, pitch = job.pitch
    for i in range(tile.keys * pitch):
        scores[i] *= scale
    if job.mask is not None:
        mask = job.mask_of(tile, &mask_pitch, scratch)
        transpose_rows(
            <char*>added, pitch, mask, mask_pitch, tile.queries, tile.keys, sizeof(real)
        )
        for j in range(tile.keys):
            for i in range(j * pitch, j * pitch + tile.queries):
                scores[i] = select(
                    job.mask_drops & (added[i] != 0), added[i], scores[i] + added[i]
                )
    for j in range(tile.keys):  # the queries that come before each key
        for i in range(min(tile.key + j - job.diagonal - tile.query, pitch)):
            scores[j * pitch + i] = -INFINITY


cdef inline void update_softmax(
    Attention job, real* scores, real* sums, real* highest, Tile tile
) noexcept nogil:
    """Turn the scores into weights, and rescale the sums so far to match them."""
    cdef idx i, j, pitch = job.pitch, used = whole_vectors(tile.queries)
    cdef real* total = highest + pitch
    cdef real* shift = total + pitch
    cdef real* factor = shift + pitch
    cdef real* part = factor + pitch
    cdef real* row
    cdef real zero = 0, lowest = -INFINITY
    for i in range(used):
        factor[i], part[i] = highest[i], 0
    for j in range(tile.keys):
        for i in range(used):
            highest[i] = larger(scores[j * pitch + i], highest[i])
    for i in range(used):
        shift[i] = select(highest[i] == lowest, zero, highest[i])
        factor[i] = exponential(factor[i] - shift[i])
    for j in range(tile.keys):
        row = scores + j * pitch
        for i in range(used):
            row[i] = exponential(row[i] - shift[i])
            part[i] += row[i]
    for i in range(used):
        total[i] = total[i] * factor[i] + part[i]
    for j in range(job.width):
        for i in range(used):
            sums[j * pitch + i] *= factor[i]


cdef hot attend(
    Attention job, real* out, const real* q, Tile tile, char* scratch
) noexcept nogil:
    cdef bint is_done = tile.queries >= FEW_QUERIES or job.statistics is not None
    cdef real zero = 0, total
    cdef real* row
    cdef idx i
    if is_done:
        many_queries(job, out, q, tile, scratch)
    for i in range(tile.queries):
        # A product cannot leave masked keys out. If one has spoilt a row, or the row
        # has no key at all, then it is not finite, and the plain loop does it again.
        row = out + i * job.width
        total = row_sum(DISTANCE, row, row, job.width, zero) if is_done else INFINITY
        if total - total != 0:
            one_query(
                job, row, q + i * job.depth, Tile(tile.head, tile.query + i, 1, 0, 0),
                scratch,
            )


cdef class Attention(Producer):
    """A task is a tile of one head's queries."""
    cdef Plan q, k, v, mask, row_offsets
    cdef Leaf statistics    # where they go, or None
    cdef bint mask_drops    # whether -inf in the mask stands for False
    cdef const Kernels* kernels
    cdef Fold maximum
    cdef double scale
    cdef idx queries, keys, depth, width, diagonal, heads_per_key
    cdef idx tile_queries, tile_keys, pitch
    cdef idx slots[REST + 1]

    def __init__(self, node, q, k, v, mask, statistics):
        self.q, self.k, self.v = widened(q), widened(k), widened(v)
        self.queries, self.width = node.q.shape[-2], node.v.shape[-1]
        heads, self.statistics = prod(node.q.shape[:-2]), statistics
        self.produce(self.v.dtype, heads * self.queries * self.width, v.dtype)
        self.kernels, self.scale = kernels_for(self.v.dtype), node.scale
        self.maximum = fold_for(MAXIMUM, self.v.dtype)
        self.keys, self.depth = node.k.shape[-2:]
        self.diagonal, self.heads_per_key = node.diagonal, node._heads_per_key()
        if mask is not None and self.keys:
            self.mask_drops = mask.dtype == bool
            self.mask = as_scores(node, mask, self.v.dtype)
        cdef idx room = max(sizes.tile() // max(self.depth, self.width), 1)
        self.tile_queries = min(sizes.tile_columns(), room, self.queries)
        self.tile_keys = min(sizes.tile_rows(), room)
        self.pitch = whole_vectors(self.tile_queries)
        rows = np.arange(max(self.depth, self.tile_keys), dtype=np.intp)
        self.row_offsets = table(rows * self.pitch)
        self.tasks = heads * ceil_div(self.queries, self.tile_queries)
        self.work = <double>(self.depth + self.width) / TERMS_PER_ADDITION + 1
        self.work *= <double>self.pitch * (self.keys + 1)
        self.lay_out_scratch()

    def lay_out_scratch(self):
        queries, keys = self.tile_queries, self.tile_keys
        counts = {
            QUERIES: queries * self.depth, QUERIES_T: self.depth * self.pitch,
            KEYS: keys * self.depth, VALUES: (keys + 1) * self.width,
            MASK: queries * keys, MASK_T: keys * self.pitch,
            SCORES_T: keys * self.pitch, SUMS_T: self.width * self.pitch,
            STATISTICS_T: 5 * self.pitch, OUT: queries * self.width,
        }
        lay_out(self.slots, counts, self.itemsize)
        operands = [plan for plan in (self.q, self.k, self.v, self.mask) if plan]
        self.scratch = self.slots[REST] + max([plan.scratch for plan in operands])

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx tiles = ceil_div(self.queries, self.tile_queries)
        cdef Tile tile = Tile(task // tiles, task % tiles * self.tile_queries, 0, 0, 0)
        tile.queries = min(self.tile_queries, self.queries - tile.query)
        cdef idx first = tile.head * self.queries + tile.query
        cdef char* rest = scratch + self.slots[REST]
        cdef char* out = self.destination(first * self.width, scratch + self.slots[OUT])
        cdef const char* q = scratch
        if self.depth:
            q = self.q.read(
                first * self.depth, tile.queries * self.depth, scratch, rest
            )
        if self.itemsize == 4:
            attend(self, <float*>out, <const float*>q, tile, scratch)
        else:
            attend(self, <double*>out, <const double*>q, tile, scratch)
        self.emit(first * self.width, tile.queries * self.width, out, rest)

    cdef bint next_keys(self, Tile* tile) noexcept nogil:
        """Move on, unless no keys are left that `causal` lets some query see."""
        cdef idx end = min(tile.query + tile.queries + self.diagonal, self.keys)
        tile.key += tile.keys
        tile.keys = min(self.tile_keys, end - tile.key)
        return tile.keys > 0 and not self.cancellation.requested

    cdef const char* rows_of(
        self, Plan plan, idx width, Tile tile, int slot, char* scratch
    ) noexcept nogil:
        """Give a tile's keys, or its values."""
        cdef idx first = tile.head // self.heads_per_key * self.keys + tile.key
        if not width:
            return scratch
        return plan.read(
            first * width, tile.keys * width,
            scratch + self.slots[slot], scratch + self.slots[REST],
        )

    cdef const char* mask_of(self, Tile tile, idx* pitch, char* scratch) noexcept nogil:
        pitch[0] = self.keys
        return self.mask.read_rows(
            (tile.head * self.queries + tile.query) * self.keys + tile.key,
            tile.queries, tile.keys, pitch,
            scratch + self.slots[MASK], scratch + self.slots[REST],
        )


def as_scores(node, mask, dtype):
    """Return what a mask adds to each of the scores."""
    mask = stretched(mask, node.mask.shape, (*node.q.shape[:-1], node.k.shape[-2]))
    if mask.dtype != bool:
        return widened(mask)
    kept, dropped = [constant(value, dtype, mask.size) for value in (0, -INFINITY)]
    return apply(ops.where, mask, kept, dropped)


def launch(node, out, q, k, v, mask):
    result, unrounded = map(out.leaves.get, ("result", "unrounded"))
    job = Attention(node, q, k, v, mask, out.leaves.get("statistics"))
    if out.has_epilogue:
        out.produce(job)
    elif result is not None and unrounded is None:
        job.finish(job.result, result)
    else:
        if unrounded is None:
            sums = job.latest  # uncounted: every gradient reads one of the two
            unrounded = temporary(sums.size, sums.dtype, "unread")  # uncounted: so too
        job.finish(job.latest, unrounded)
        if result is not None:
            save(cast(unrounded, result.dtype), result)
