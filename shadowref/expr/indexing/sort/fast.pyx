"""A task sorts some whole rows, with the loops of loops/ranking.pyx.

For the first k of a long row, it sorts only *candidates*: the elements that reach some
limit. The first limit comes from a quick look at the row's start. Whenever the list is
full, it is cut back to its best k, and the limit becomes that of beating the last of
them. In a random row, ever fewer elements do.
"""
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.ranking cimport LOOK, Ranking
from shadowref.backends.cpu.plans.plan cimport Plan, ceil_div
from shadowref.backends.cpu.plans.view cimport Leaf
from shadowref.backends.cpu.runtime.buffers cimport lay_out
from shadowref.backends.cpu.runtime.driver cimport Job

from shadowref.backends.cpu import sizes
from shadowref.backends.cpu.loops.ranking import working_dtype
from shadowref.backends.cpu.plans.maps import cast
from shadowref.backends.cpu.plans.save import save
from shadowref.backends.cpu.plans.view import temporary
from shadowref.backends.cpu.runtime import schedule

# The parts of a thread's scratch.
cdef enum:
    FETCHED, ORDER, SPARE, VALUES, PLACES, CANDIDATES, THEIR_PLACES, REST

cdef enum:
    SORT_COST = 16      # additions for each element that is sorted


cdef inline void gather(
    char* out, const char* src, const int64_t* places, idx count, idx itemsize
) noexcept nogil:
    cdef idx i
    if itemsize == 4:
        for i in range(count):
            (<uint32_t*>out)[i] = (<const uint32_t*>src)[places[i]]
    else:
        for i in range(count):
            (<uint64_t*>out)[i] = (<const uint64_t*>src)[places[i]]


cdef class Sort(Job):
    cdef Plan src
    cdef Leaf values, indices   # where they go, or None
    cdef Ranking ranking
    cdef idx length, k, rows, task_rows
    cdef idx room               # for candidates. If it is the whole row, there are none
    cdef idx band               # elements that are fetched at a time
    cdef idx slots[REST + 1]

    def __init__(self, node, Plan src, Leaf values, Leaf indices):
        self.src, self.values, self.indices = src, values, indices
        self.ranking = Ranking(src.dtype, node.descending)
        self.length, self.k = node.src.shape[-1], node.k
        cdef idx vector = min(LOOK, sizes.block)
        self.room = ceil_div(2 * self.k, vector) * vector
        self.band = max(sizes.band(), self.room)
        if 2 * self.room > self.length:
            self.room = self.band = self.length
        self.rows = src.size // self.length
        self.work = (1 + src.cost) * self.length + SORT_COST * self.room
        self.task_rows = max(<idx>(sizes.tile_work() / self.work), 1)
        self.tasks = ceil_div(self.rows, self.task_rows)
        self.work *= min(self.task_rows, self.rows)
        cdef idx listed = self.room + LOOK, size = src.itemsize
        cdef bint selects = self.room < self.length
        counts = {
            FETCHED: self.band * size * (not src.is_dense),
            ORDER: 8 * listed,
            SPARE: 8 * listed * (size == 8),
            VALUES: self.k * size,
            PLACES: 8 * self.k,
            CANDIDATES: listed * size * selects,
            THEIR_PLACES: 8 * listed * selects,
        }
        lay_out(self.slots, counts, 1)
        self.scratch = self.slots[REST] + src.scratch

    cdef void run(self, idx task, char* scratch) noexcept nogil:
        cdef idx row, first = task * self.task_rows
        cdef char* values
        cdef char* places
        for row in range(first, min(first + self.task_rows, self.rows)):
            values = self.room_for(self.values, row, scratch + self.slots[VALUES])
            places = self.room_for(self.indices, row, scratch + self.slots[PLACES])
            if self.room < self.length:
                self.select(row, values, <int64_t*>places, scratch)
            else:
                self.sort(row, values, <int64_t*>places, scratch)
            if self.values is not None and not self.values.is_dense:
                self.values.write(row * self.k, self.k, values)
            if self.indices is not None and not self.indices.is_dense:
                self.indices.write(row * self.k, self.k, places)

    cdef char* room_for(self, Leaf out, idx row, char* spare) noexcept nogil:
        if out is None or not out.is_dense:
            return spare
        return out.first() + row * self.k * out.itemsize

    cdef const char* fetch(self, idx start, idx count, char* scratch) noexcept nogil:
        return self.src.read(start, count, scratch, scratch + self.slots[REST])

    cdef void sort(
        self, idx row, char* values, int64_t* places, char* scratch
    ) noexcept nogil:
        cdef const char* found = self.fetch(row * self.length, self.length, scratch)
        if self.indices is None and self.k == self.length:
            if self.ranking.sort_alone(values, found, self.length):
                return
        self.take_first(
            NULL if self.values is None else values, places, found, self.length, scratch
        )

    cdef void take_first(
        self, char* values, int64_t* places, const char* listed, idx count,
        char* scratch,
    ) noexcept nogil:
        """Give the first k of a list, and their positions in it."""
        cdef uint64_t* order = <uint64_t*>(scratch + self.slots[ORDER])
        cdef uint64_t* spare = <uint64_t*>(scratch + self.slots[SPARE])
        cdef idx i, k = self.k
        self.ranking.rank(order, listed, count, k, spare)
        for i in range(k):
            places[i] = <uint32_t>order[i]
        if values:
            gather(values, listed, places, k, self.src.itemsize)

    cdef void cut_back(
        self, char* values, int64_t* places, idx count, char* scratch
    ) noexcept nogil:
        """Give the first k of the candidates, and keep only those."""
        cdef char* listed = scratch + self.slots[CANDIDATES]
        cdef char* their_places = scratch + self.slots[THEIR_PLACES]
        self.take_first(values, places, listed, count, scratch)
        gather(<char*>places, their_places, places, self.k, sizeof(int64_t))
        memcpy(listed, values, self.k * self.src.itemsize)
        memcpy(their_places, places, self.k * sizeof(int64_t))

    cdef void select(
        self, idx row, char* values, int64_t* places, char* scratch
    ) noexcept nogil:
        cdef char* listed = scratch + self.slots[CANDIDATES]
        cdef int64_t* their_places = <int64_t*>(scratch + self.slots[THEIR_PLACES])
        cdef idx i, j, n, new, count = 0, done = 0, size = self.src.itemsize
        cdef const char* band
        cdef uint64_t limit = 0
        while done < self.length and not self.cancellation.requested:
            i, n = 0, min(self.band, self.length - done)
            band = self.fetch(row * self.length + done, n, scratch)
            if not done:
                limit = self.ranking.limit_for(self.k, band, n, listed, self.room)
            while i < n:
                new = self.ranking.look(their_places + count, band, &i, n, limit)
                gather(listed + count * size, band, their_places + count, new, size)
                for j in range(count, count + new):
                    their_places[j] += done
                count += new
                if count >= self.room:
                    self.cut_back(values, places, count, scratch)
                    count = self.k
                    limit = self.ranking.key(listed + (count - 1) * size)
                    if not limit:  # nothing can beat it
                        return
                    limit -= 1
            done += n
        if count >= self.k:  # as it is, unless this was cancelled
            self.cut_back(values, places, count, scratch)


def launch(node, out, src):
    values, indices = map(out.leaves.get, ("values", "indices"))
    src, wide = cast(src, working_dtype(src.dtype)), values
    if values is not None and values.dtype != src.dtype:
        wide = temporary(node.size, src.dtype, "the sorted elements, in 32 bits")
    schedule.current().add(Sort(node, src, wide, indices))
    if wide is not values:
        save(cast(wide, values.dtype), values)
