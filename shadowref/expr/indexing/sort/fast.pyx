"""A task sorts some whole rows, with the loops of loops/ranking.pyx.

For the first k of a long row, it keeps a short list of *candidates*. Whenever that is
full, it is sorted and cut back to k. From then on, only an element that beats the k-th
is added, and in a random row ever fewer do.
"""
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from shadowref.backends.cpu.loops.numbers cimport idx
from shadowref.backends.cpu.loops.ranking cimport Ranking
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


cdef inline void copy_one(char* out, idx i, const char* src, idx j, idx size) noexcept nogil:
    if size == 4:
        (<uint32_t*>out)[i] = (<const uint32_t*>src)[j]
    else:
        (<uint64_t*>out)[i] = (<const uint64_t*>src)[j]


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
        self.room = 2 * self.k + sizes.run_length() // 4 + 1
        self.band = sizes.band()
        if 4 * self.room >= self.length:
            self.room = self.band = self.length
        self.rows = src.size // self.length
        self.work = (1 + src.cost) * self.length + SORT_COST * self.room
        self.task_rows = max(<idx>(sizes.tile_work() / self.work), 1)
        self.tasks = ceil_div(self.rows, self.task_rows)
        self.work *= min(self.task_rows, self.rows)
        cdef idx listed = self.room * (self.room < self.length), size = src.itemsize
        counts = {
            FETCHED: self.band * size * (not src.is_dense), ORDER: 8 * self.room,
            SPARE: 8 * self.room * (size == 8), VALUES: self.k * size, PLACES: 8 * self.k,
            CANDIDATES: listed * size, THEIR_PLACES: 8 * listed,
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
            NULL if self.values is None else values, places, found, NULL, self.length, scratch
        )

    cdef void take_first(
        self, char* values, int64_t* places, const char* listed, const int64_t* their_places,
        idx count, char* scratch,
    ) noexcept nogil:
        """Sort a list, and give its first k. With no `their_places`, it is a whole row."""
        cdef uint64_t* order = <uint64_t*>(scratch + self.slots[ORDER])
        cdef idx i, k = self.k, size = self.src.itemsize
        self.ranking.rank(order, listed, count, <uint64_t*>(scratch + self.slots[SPARE]))
        for i in range(k if values else 0):
            copy_one(values, i, listed, <uint32_t>order[i], size)
        for i in range(k):
            places[i] = their_places[<uint32_t>order[i]] if their_places else <uint32_t>order[i]

    cdef void select(
        self, idx row, char* values, int64_t* places, char* scratch
    ) noexcept nogil:
        cdef char* listed = scratch + self.slots[CANDIDATES]
        cdef int64_t* their_places = <int64_t*>(scratch + self.slots[THEIR_PLACES])
        cdef idx i, n, count = self.room, done = self.room, size = self.src.itemsize
        cdef const char* band
        self.src.read_into(row * self.length, count, listed, scratch + self.slots[REST])
        for i in range(count):
            their_places[i] = i
        while done < self.length and not self.cancellation.requested:
            i, n = 0, min(self.band, self.length - done)
            band = self.fetch(row * self.length + done, n, scratch)
            while i < n:
                if count == self.room:
                    self.take_first(values, places, listed, their_places, count, scratch)
                    count = self.k
                    memcpy(listed, values, count * size)
                    memcpy(their_places, places, count * sizeof(int64_t))
                i = self.ranking.next_ahead(band, i, n, listed + (self.k - 1) * size)
                if i < n:
                    copy_one(listed, count, band, i, size)
                    their_places[count] = done + i
                    i, count = i + 1, count + 1
            done += n
        self.take_first(values, places, listed, their_places, count, scratch)


def launch(node, out, src):
    values, indices = map(out.leaves.get, ("values", "indices"))
    src, wide = cast(src, working_dtype(src.dtype)), values
    if values is not None and values.dtype != src.dtype:
        wide = temporary(node.size, src.dtype, "the sorted elements, in 32 bits")
    schedule.current().add(Sort(node, src, wide, indices))
    if wide is not values:
        save(cast(wide, values.dtype), values)
