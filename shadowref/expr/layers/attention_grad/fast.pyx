"""Attention's three gradients in one sweep, a tile of scores at a time.

The forward pass has saved each query's statistics, so a score gives its weight at once.
For each tile of keys, a task goes through the queries a tile at a time:

    weights   = exp(q @ k.T * scale - highest) / total
    at_scores = weights * (grad @ v.T - mean)
    at_v += weights.T @ grad
    at_k += at_scores.T @ q * scale
    at_q += at_scores @ k * scale

Tiles have a row for each query, so every step is a vector loop across the keys or a
matrix product. The keys of a head are dealt to a few tasks, its *parts*. Each part sums
its own copy of `at_q`, and those are added in order, whatever the number of threads.
"""
from libc.math cimport INFINITY
from libc.stdint cimport intptr_t
from libc.string cimport memset

from shadowref.backends.cpu.loops.copies cimport copy_rows, transpose_rows
from shadowref.backends.cpu.loops.lanes cimport DISTANCE, row_sum
from shadowref.backends.cpu.loops.numbers cimport exponential, hot, idx, real, select
from shadowref.backends.cpu.loops.tiles cimport (
    TERMS_PER_ADDITION, Multiply, Product, multiply_for, whole_vectors
)
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport lay_out
from shadowref.backends.cpu.runtime.driver cimport Job

from math import prod

import numpy as np

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.plans.maps import cast, widened
from shadowref.backends.cpu.plans.reduction import reduce_axis
from shadowref.backends.cpu.plans.save import save
from shadowref.backends.cpu.plans.view import constant, table, temporary
from shadowref.backends.cpu.runtime import schedule
from shadowref.core.reducers import SUM
from shadowref.expr.layers.attention.fast import as_scores

cdef enum:
    ENOUGH_TASKS = 16       # each further part of a head takes a copy of `at_q`
    HIGHEST = 0             # a query's statistics
    TOTAL = 1
    STATISTICS = 2

# The parts of a thread's scratch. Those that end in _T have a column for each key.
cdef enum:
    KEYS_T, VALUES_T, AT_K_T, AT_V_T, KEYS, FETCHED, QUERIES, GRADS, SCORES, WEIGHTS
    SLOPES, AT_Q, MASK, FOUND, MEANS, REST


# Some queries of one head, and some keys of the head that it reads.
cdef struct Tile:
    idx head, query, queries, key_head, key, keys


cdef hot sweep(Backward job, real* at_q, Tile tile, char* scratch) noexcept nogil:
    """Take one tile of keys through all the queries that see it."""
    cdef real* scores = <real*>(scratch + job.slots[SCORES])
    cdef real* weights = <real*>(scratch + job.slots[WEIGHTS])
    cdef real* slopes = <real*>(scratch + job.slots[SLOPES])
    cdef const real* q
    cdef const real* grad
    job.load_keys(tile, scratch)
    cdef bint keys_are_finite = is_finite(
        <real*>(scratch + job.slots[KEYS_T]), job.depth * job.pitch
    )
    while job.next_queries(&tile):
        q = <const real*>job.of_queries(job.q, job.depth, QUERIES, tile, scratch)
        grad = <const real*>job.of_queries(job.grad, job.width, GRADS, tile, scratch)
        job.match(<char*>scores, <char*>q, job.depth, KEYS_T, tile, scratch)
        if job.needs_slopes:
            job.match(<char*>slopes, <char*>grad, job.width, VALUES_T, tile, scratch)
        scale_and_mask(job, scores, tile, scratch)
        weigh(job, weights, slopes, scores, tile, scratch)
        if job.at_v is not None:
            add_by_key(job, AT_V_T, weights, scores, grad, job.width, tile, scratch)
        if job.at_k is not None:
            add_by_key(job, AT_K_T, slopes, scores, q, job.depth, tile, scratch)
        if at_q != NULL:
            add_by_query(job, at_q, slopes, scores, keys_are_finite, tile, scratch)
    cdef real* at_k = <real*>(scratch + job.slots[AT_K_T])
    cdef real scale = <real>job.scale
    cdef idx i
    for i in range(job.depth * job.pitch):
        at_k[i] *= scale
    job.store(job.at_k, AT_K_T, job.depth, tile, scratch)
    job.store(job.at_v, AT_V_T, job.width, tile, scratch)


cdef inline bint is_finite(const real* values, idx count) noexcept nogil:
    cdef real zero = 0
    cdef real total = row_sum(DISTANCE, values, values, count, zero)
    return total - total == 0


cdef inline void scale_and_mask(
    Backward job, real* scores, Tile tile, char* scratch
) noexcept nogil:
    """The scores must come out as the forward pass had them, to the last bit."""
    cdef real scale = <real>job.scale, added
    cdef const real* mask
    cdef real* row
    cdef idx i, j, mask_pitch, pitch = job.pitch
    for i in range(tile.queries * pitch):
        scores[i] *= scale
    if job.mask is not None:
        mask = <const real*>job.mask_of(tile, &mask_pitch, scratch)
        for i in range(tile.queries):
            row = scores + i * pitch
            for j in range(tile.keys):
                added = mask[i * mask_pitch + j]
                row[j] = select(job.mask_drops & (added != 0), added, row[j] + added)
    for i in range(tile.queries):  # the keys that `causal` hides
        for j in range(max(tile.query + i + job.diagonal + 1 - tile.key, 0), pitch):
            scores[i * pitch + j] = -INFINITY


cdef inline void weigh(
    Backward job, real* weights, real* slopes, const real* scores, Tile tile,
    char* scratch,
) noexcept nogil:
    """Find the weights, and replace the slopes by the gradients at the scores."""
    cdef const real* found = <const real*>job.of_queries(
        job.statistics, STATISTICS, FOUND, tile, scratch
    )
    cdef const real* means = <const real*>job.of_queries(
        job.mean, 1, MEANS, tile, scratch
    )
    cdef real zero = 0, one = 1, lowest = -INFINITY, highest, share, mean, weight
    cdef idx i, j, pitch = job.pitch
    for i in range(tile.queries):
        highest, share, mean = found[HIGHEST], one / found[TOTAL], means[i]
        for j in range(pitch):
            weight = exponential(scores[j] - highest) * share
            weights[j] = select(scores[j] == lowest, zero, weight)
            slopes[j] = select(scores[j] == lowest, zero, weight * (slopes[j] - mean))
        found += STATISTICS
        scores, weights, slopes = scores + pitch, weights + pitch, slopes + pitch


cdef inline void add_by_key(
    Backward job, int slot, const real* factors, const real* scores, const real* rows,
    idx columns, Tile tile, char* scratch,
) noexcept nogil:
    """Add the queries' `rows`, times the factors, to each key's sums."""
    cdef real* sums = <real*>(scratch + job.slots[slot])
    cdef idx i, j, e, pitch = job.pitch
    cdef Product product = Product(
        columns, tile.queries, tile.keys, <char*>rows, 1, columns,
        <char*>factors, <intptr_t*>job.row_offsets.first(), <char*>sums, pitch,
    )
    if is_finite(rows, tile.queries * columns):
        job.multiply(&product)
        return
    # The plain loop. A masked row may hold NaN, which a factor of 0 does not cancel.
    for i in range(tile.queries):
        for j in range(tile.keys):
            for e in range(columns if scores[i * pitch + j] != -INFINITY else 0):
                sums[e * pitch + j] += factors[i * pitch + j] * rows[i * columns + e]


cdef inline void add_by_query(
    Backward job, real* at_q, const real* factors, const real* scores,
    bint keys_are_finite, Tile tile, char* scratch,
) noexcept nogil:
    """Add the keys, times the factors, to each query's sums."""
    cdef real* sums = <real*>(scratch + job.slots[AT_Q])
    cdef const real* k = <real*>(scratch + job.slots[KEYS])
    cdef real scale = <real>job.scale
    cdef idx i, j, e, depth = job.depth, padded = whole_vectors(job.depth)
    cdef Product product = Product(
        tile.queries, tile.keys, depth, <char*>factors, job.pitch, 1,
        <char*>k, <intptr_t*>job.key_offsets.first(), <char*>sums, padded,
    )
    memset(sums, 0, tile.queries * padded * sizeof(real))
    if keys_are_finite:
        job.multiply(&product)
    for i in range(0 if keys_are_finite else tile.queries):  # as in `add_by_key`
        for j in range(tile.keys):
            for e in range(depth if scores[i * job.pitch + j] != -INFINITY else 0):
                sums[i * padded + e] += factors[i * job.pitch + j] * k[j * padded + e]
    at_q += (tile.head % job.heads_per_key * job.queries + tile.query) * depth
    for i in range(tile.queries):
        for e in range(depth):
            at_q[i * depth + e] += sums[i * padded + e] * scale


cdef class Backward(Job):
    """Fills those of `at_q`, `at_k` and `at_v` that are not None, which are dense."""
    cdef Plan q, k, v, mask, grad, statistics, mean, row_offsets, key_offsets
    cdef Leaf at_q, at_k, at_v
    cdef bint mask_drops    # whether -inf in the mask stands for False
    cdef bint needs_slopes
    cdef Multiply multiply
    cdef double scale
    cdef idx queries, keys, depth, width, diagonal, heads_per_key, key_heads, parts
    cdef idx tile_queries, tile_keys, pitch, itemsize
    cdef idx slots[REST + 1]

    def __init__(self, node, q, k, v, mask, grad, statistics, mean):
        self.q, self.k, self.v, self.grad = map(widened, (q, k, v, grad))
        self.statistics, self.mean, self.itemsize = statistics, mean, mean.itemsize
        self.multiply, self.scale = multiply_for(mean.dtype), node.scale
        self.queries, self.depth = node.q.shape[-2:]
        self.keys, self.width = node.v.shape[-2:]
        self.diagonal, self.heads_per_key = node.diagonal, node._heads_per_key()
        self.key_heads = prod(node.k.shape[:-2])
        if mask is not None:
            self.mask_drops = mask.dtype == bool
            self.mask = as_scores(node, mask, mean.dtype)
        cdef idx room = max(sizes.tile() // max(self.depth, self.width), 1)
        self.tile_keys = min(sizes.tile_columns(), room, self.keys)
        self.tile_queries = min(sizes.tile_rows(), room, self.queries)
        self.pitch = whole_vectors(self.tile_keys)
        most = max(self.depth, self.width, self.tile_queries, self.tile_keys)
        rows = np.arange(most, dtype=np.intp)
        self.row_offsets = table(rows * self.pitch)
        self.key_offsets = table(rows * whole_vectors(self.depth))
        self.lay_out_scratch()

    def lay_out_scratch(self):
        queries, pitch = self.tile_queries, self.pitch
        padded = whole_vectors(self.depth)
        counts = {
            KEYS_T: self.depth * pitch, VALUES_T: self.width * pitch,
            AT_K_T: self.depth * pitch, AT_V_T: self.width * pitch,
            KEYS: self.tile_keys * padded,
            FETCHED: self.tile_keys * max(self.depth, self.width),
            QUERIES: queries * self.depth, GRADS: queries * self.width,
            SCORES: queries * pitch, WEIGHTS: queries * pitch, SLOPES: queries * pitch,
            AT_Q: queries * padded, MASK: queries * self.tile_keys,
            FOUND: queries * STATISTICS, MEANS: queries,
        }
        lay_out(self.slots, counts, self.itemsize)
        plans = self.q, self.k, self.v, self.mask, self.grad, self.statistics, self.mean
        self.scratch = self.slots[REST] + max([plan.scratch for plan in plans if plan])

    def write(self, targets):
        """Add the jobs that compute the gradients which `targets` names."""
        self.parts = ceil_div(self.keys, self.tile_keys)
        if "q" in targets:
            self.parts = min(self.parts, ceil_div(ENOUGH_TASKS, self.key_heads))
        sums = {name: self.sums_for(name, leaf) for name, leaf in targets.items()}
        self.at_q, self.at_k, self.at_v = map(sums.get, "qkv")
        self.needs_slopes = "q" in targets or "k" in targets
        self.tasks = self.key_heads * self.parts
        self.work = 2.5 * (self.depth + self.width) / TERMS_PER_ADDITION + 1
        self.work *= <double>self.queries * self.heads_per_key * self.keys / self.parts
        schedule.current().add(self)
        for name, leaf in targets.items():
            total = sums[name]
            if total.size > leaf.size:
                total = reduce_axis(total, SUM, 1, self.parts, leaf.size)
            if total is not leaf:
                save(cast(total, leaf.dtype), leaf)

    def sums_for(self, name, Leaf target):
        """Return the target itself, if its sums can be taken there."""
        copies, dtype = self.parts if name == "q" else 1, self.mean.dtype
        if copies == 1 and target.is_dense and target.dtype == dtype:
            return target
        return temporary(copies * target.size, dtype, f"the sums at {name}")

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx part = task // self.key_heads, head = task % self.key_heads
        cdef idx own_bytes = self.heads_per_key * self.queries * self.depth
        cdef Tile tile = Tile(head * self.heads_per_key, 0, 0, head, 0, 0)
        cdef char* at_q = NULL
        if self.at_q is not None:
            own_bytes *= self.itemsize
            at_q = self.at_q.first() + task * own_bytes
            memset(at_q, 0, own_bytes)
        # Dealt in turn, since under `causal` the first keys have the most queries.
        tile.key = part * self.tile_keys
        while tile.key < self.keys and not self.cancellation.requested:
            tile.keys = min(self.tile_keys, self.keys - tile.key)
            if self.itemsize == 4:
                sweep(self, <float*>at_q, tile, scratch)
            else:
                sweep(self, <double*>at_q, tile, scratch)
            tile.key += self.parts * self.tile_keys

    cdef void load_keys(self, Tile tile, char* scratch) noexcept nogil:
        """Clear the sums, and lay the keys and the values out for the products."""
        cdef idx size = self.itemsize
        memset(scratch, 0, self.slots[FETCHED])
        cdef const char* rows = self.of_keys(self.k, self.depth, tile, scratch)
        transpose_rows(
            scratch + self.slots[KEYS_T], self.pitch, rows, self.depth,
            tile.keys, self.depth, size,
        )
        copy_rows(
            scratch + self.slots[KEYS], whole_vectors(self.depth), rows, self.depth,
            tile.keys if self.depth else 0, self.depth, size,
        )
        rows = self.of_keys(self.v, self.width, tile, scratch)
        transpose_rows(
            scratch + self.slots[VALUES_T], self.pitch, rows, self.width,
            tile.keys, self.width, size,
        )

    cdef void store(
        self, Leaf out, int slot, idx columns, Tile tile, char* scratch
    ) noexcept nogil:
        cdef idx first = (tile.key_head * self.keys + tile.key) * columns
        if out is not None:
            transpose_rows(
                out.first() + first * self.itemsize, columns,
                scratch + self.slots[slot], self.pitch,
                columns, tile.keys, self.itemsize,
            )

    cdef bint next_queries(self, Tile* tile) noexcept nogil:
        """Move on, past the queries that `causal` hides, and to the next head."""
        cdef idx first = max(tile.key - self.diagonal, 0)
        tile.query = max(tile.query + tile.queries, first)
        if tile.query >= self.queries and (tile.head + 1) % self.heads_per_key:
            tile.head, tile.query = tile.head + 1, first
        tile.queries = min(self.tile_queries, self.queries - tile.query)
        return tile.queries > 0 and not self.cancellation.requested

    cdef void match(
        self, char* out, const char* rows, idx terms, int slot, Tile tile, char* scratch
    ) noexcept nogil:
        """Multiply each query's row by each key's."""
        cdef Product product = Product(
            tile.queries, terms, tile.keys, rows, terms, 1, scratch + self.slots[slot],
            <intptr_t*>self.row_offsets.first(), out, self.pitch,
        )
        memset(out, 0, tile.queries * self.pitch * self.itemsize)
        self.multiply(&product)

    cdef const char* of_keys(
        self, Plan plan, idx columns, Tile tile, char* scratch
    ) noexcept nogil:
        cdef idx first = tile.key_head * self.keys + tile.key
        return self.fetch(plan, first * columns, tile.keys * columns, FETCHED, scratch)

    cdef const char* of_queries(
        self, Plan plan, idx columns, int slot, Tile tile, char* scratch
    ) noexcept nogil:
        cdef idx first = tile.head * self.queries + tile.query
        return self.fetch(plan, first * columns, tile.queries * columns, slot, scratch)

    cdef const char* fetch(
        self, Plan plan, idx start, idx count, int slot, char* scratch
    ) noexcept nogil:
        cdef char* buf = scratch + self.slots[slot]
        if not count:
            return buf
        return plan.read(start, count, buf, scratch + self.slots[REST])

    cdef const char* mask_of(self, Tile tile, idx* pitch, char* scratch) noexcept nogil:
        pitch[0] = self.keys
        return self.mask.read_rows(
            (tile.head * self.queries + tile.query) * self.keys + tile.key,
            tile.queries, tile.keys, pitch,
            scratch + self.slots[MASK], scratch + self.slots[REST],
        )


def launch(node, out, q, k, v, mask, grad, statistics, mean):
    if mean.size and node.k.shape[-2]:
        Backward(node, q, k, v, mask, grad, statistics, mean).write(out.leaves)
        return
    for leaf in out.leaves.values():  # no query meets a key
        save(constant(0, leaf.dtype, leaf.size), leaf)
