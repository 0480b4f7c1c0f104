"""Attention a tile of keys at a time, with an *online* softmax.

For each query it keeps the highest score so far, the sum of exp(score - highest), and
the sum of those weights times the values. When a tile raises the highest score, both
sums are rescaled. So only one tile of scores ever exists, and the division comes last.

`one_query` is the plain loop. `many_queries` lays its tiles out as (keys, queries), so
that every step is a vector loop across the queries, and both sums of products are
matrix products. It also gives the statistics, if a backward pass is going to read them.

A few queries would leave threads idle. Then the keys are cut into `parts`, each of
which gives a result and statistics of its own, and merge.pyx joins those.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport transpose_rows
from shadowref.backends.cpu.loops.folds cimport Fold, Pattern
from shadowref.backends.cpu.loops.lanes cimport DISTANCE, row_sum
from shadowref.backends.cpu.loops.loop cimport Loop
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
from shadowref.backends.cpu.loops.arithmetic import loop_for
from shadowref.backends.cpu.loops.folds import fold_for
from shadowref.backends.cpu.plans.maps import apply, cast, widened
from shadowref.backends.cpu.plans.remap import stretched
from shadowref.backends.cpu.plans.save import save, stored
from shadowref.backends.cpu.plans.view import constant, table, temporary
from shadowref.core import ops
from shadowref.core.reducers import MAXIMUM
from shadowref.expr.layers.attention.merge import Merge

cdef enum:
    COLUMNS = 64            # of the values, whose sums one query keeps in registers
    FEW_QUERIES = 4         # fewer would leave most of each vector idle
    ENOUGH_TASKS = 32
    TILES_IN_A_PART = 4     # at least, to repay the merging

# The parts of a thread's scratch. Those that end in _T have a column for each query.
cdef enum:
    QUERIES, QUERIES_T, KEYS, VALUES, MASK, MASK_T, SCORES_T, SUMS_T, STATISTICS_T, OUT
    REST


# Some queries of one head, and some of its keys. Query i's own key is i + diagonal, and
# this task takes none from `end` on.
cdef struct Tile:
    idx head, query, queries, key, keys, diagonal, end


cdef hot one_query(
    Attention job, real* out, const real* q, Tile tile, char* scratch
) noexcept nogil:
    cdef real* scores = <real*>(scratch + job.slots[SCORES_T])
    cdef real* statistics = <real*>(scratch + job.slots[STATISTICS_T])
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
    statistics[0], statistics[1] = highest, total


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
    cdef idx j, pitch
    cdef Dots dots = Dots(
        1, job.depth, tile.keys, <char*>q, 0, <char*>k, job.depth, <char*>scores, 0, 1,
        False,
    )
    job.kernels.dots(&dots)
    scale_and_cap(job, scores, tile.keys)
    if job.mask is not None:
        mask = <const real*>job.mask_of(tile, &pitch, scratch)
        for j in range(tile.keys):
            scores[j] = mask[j] if job.mask_drops and mask[j] else scores[j] + mask[j]


cdef inline void scale_and_cap(Attention job, real* scores, idx count) noexcept nogil:
    cdef real scale = <real>job.scale, softcap = <real>job.softcap
    cdef char* arrays[2]
    cdef idx steps[2]
    cdef idx i
    for i in range(count):
        scores[i] *= scale
    if softcap:
        for i in range(count):
            scores[i] /= softcap
        arrays[0] = arrays[1] = <char*>scores
        steps[0] = steps[1] = sizeof(real)
        job.tanh.function(arrays, &count, steps, job.tanh.extra)
        for i in range(count):
            scores[i] *= softcap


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
    cdef const char* mask
    cdef idx i, j, own, mask_pitch, pitch = job.pitch
    scale_and_cap(job, scores, tile.keys * pitch)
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
    for j in range(tile.keys):  # the queries before each key, and too long after it
        own = tile.key + j - tile.diagonal - tile.query
        for i in range(min(own, pitch)):
            scores[j * pitch + i] = -INFINITY
        for i in range(max(own + job.window, 0) if job.window else pitch, pitch):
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
    Attention job, real* out, const real* q, Tile tile, idx part, char* scratch
) noexcept nogil:
    cdef bint is_done = job.parts == 1 and (
        tile.queries >= FEW_QUERIES or job.statistics is not None
    )
    cdef real zero = 0, total
    cdef Tile seen
    cdef real* row
    cdef idx i, place = part * job.heads + tile.head
    if is_done:
        seen = job.keys_for(tile, tile.query, tile.queries, 0)
        many_queries(job, out, q, seen, scratch)
    for i in range(tile.queries):
        # A product cannot leave masked keys out. If one has spoilt a row, or the row
        # has no key at all, then it is not finite, and the plain loop does it again.
        row = out + i * job.width
        total = row_sum(DISTANCE, row, row, job.width, zero) if is_done else INFINITY
        if total - total != 0:
            one_query(
                job, row, q + i * job.depth,
                job.keys_for(tile, tile.query + i, 1, part), scratch,
            )
        if job.parts > 1:
            job.statistics.write(
                2 * (place * job.queries + tile.query + i), 2,
                scratch + job.slots[STATISTICS_T],
            )


cdef class Attention(Producer):
    """A task is a tile of one head's queries, against one part of its keys."""
    cdef Plan q, k, v, mask, lengths, row_offsets
    cdef Leaf statistics    # where they go, or None
    cdef bint mask_drops    # whether -inf in the mask stands for False
    cdef const Kernels* kernels
    cdef Fold maximum
    cdef Loop tanh
    cdef double scale, softcap
    cdef bint follows_lengths
    cdef idx heads, queries, keys, depth, width, diagonal, window, parts
    cdef idx heads_per_key, heads_per_entry
    cdef idx tile_queries, tile_keys, pitch
    cdef idx slots[REST + 1]

    def __init__(self, node, q, k, v, mask, lengths, statistics, idx parts=1):
        self.q, self.k, self.v = widened(q), widened(k), widened(v)
        self.queries, self.width = node.q.shape[-2], node.v.shape[-1]
        self.heads, self.statistics = prod(node.q.shape[:-2]), statistics
        self.parts, rows = parts, parts * self.heads * self.queries
        self.produce(self.v.dtype, rows * self.width, v.dtype)
        self.window, self.softcap = node.window or 0, node.softcap or 0
        self.tanh = loop_for(ops.tanh, (self.v.dtype,) * 2)
        if lengths is not None:
            self.lengths = stored(cast(lengths, np.int64), "the lengths")
            self.heads_per_entry = self.heads // lengths.size
            self.follows_lengths = node._follows_lengths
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
        self.tasks = parts * self.heads * ceil_div(self.queries, self.tile_queries)
        self.work = <double>(self.depth + self.width) / TERMS_PER_ADDITION + 1
        self.work *= <double>self.pitch * (self.keys + 1) / parts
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
        cdef idx part = task // tiles % self.parts  # late ones may have no keys
        cdef Tile tile = self.tile_of(task // tiles // self.parts, task % tiles)
        cdef idx first = tile.head * self.queries + tile.query
        cdef idx start = (part * self.heads * self.queries + first) * self.width
        cdef char* rest = scratch + self.slots[REST]
        cdef char* out = self.destination(start, scratch + self.slots[OUT])
        cdef const char* q = scratch
        if self.depth:
            q = self.q.read(
                first * self.depth, tile.queries * self.depth, scratch, rest
            )
        if self.itemsize == 4:
            attend(self, <float*>out, <const float*>q, tile, part, scratch)
        else:
            attend(self, <double*>out, <const double*>q, tile, part, scratch)
        self.emit(start, tile.queries * self.width, out, rest)

    cdef Tile tile_of(self, idx head, idx number) noexcept nogil:
        cdef idx query = number * self.tile_queries, length = self.keys
        if self.lengths is not None:
            length = (<int64_t*>self.lengths.first())[head // self.heads_per_entry]
        return Tile(
            head, query, min(self.tile_queries, self.queries - query), 0, 0,
            self.diagonal - (self.keys - length) * self.follows_lengths, length,
        )

    cdef Tile keys_for(self, Tile tile, idx query, idx count, idx part) noexcept nogil:
        """Start before one part of the keys that some of these queries see."""
        cdef idx end = min(query + count + tile.diagonal, tile.end), first = 0
        if self.window:
            first = max(query + tile.diagonal + 1 - self.window, 0)
        cdef idx share = ceil_div(max(end - first, 0), self.parts * self.tile_keys)
        first += part * share * self.tile_keys
        end = min(first + share * self.tile_keys, end)
        return Tile(tile.head, query, count, first, 0, tile.diagonal, end)

    cdef bint next_keys(self, Tile* tile) noexcept nogil:
        """Move on, unless none are left."""
        tile.key += tile.keys
        tile.keys = min(self.tile_keys, tile.end - tile.key)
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


def parts_for(node):
    """Count the parts of the keys. It must not depend on the threads."""
    rows, keys = prod(node.q.shape[:-1]), node.k.shape[-2]
    if node.q.shape[-2] >= FEW_QUERIES:
        return 1
    return min(ENOUGH_TASKS // rows, keys // (TILES_IN_A_PART * sizes.tile_rows()))


def merged(node, operands, parts):
    working = widened(operands[0]).dtype
    results = temporary(parts * node.size, working, "each part's result")
    rows = results.size // node.shape[-1]
    statistics = temporary(2 * rows, working, "its statistics")
    job = Attention(node, *operands, statistics, parts)
    job.finish(job.latest, results)
    return Merge(node, results, statistics)


def launch(node, out, *operands):
    result, unrounded = map(out.leaves.get, ("result", "unrounded"))
    statistics = out.leaves.get("statistics")
    is_alone = statistics is None and unrounded is None
    if is_alone and (parts := parts_for(node)) > 1:
        job = merged(node, operands, parts)
    else:
        job = Attention(node, *operands, statistics)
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
