// A merge sort in which each element works out its own place, by counting the elements
// that come before it.
//
// The first launch sorts each *run* of neighbours that fits in a block's shared memory.
// Each later launch merges the runs in pairs. No run keeps more than k elements, so the
// rest are never merged.

// Whether a comes strictly before b. NaN counts as the largest.
template <class T> DEVICE bool comes_before(T a, T b, bool descending) {
    Wide<T> low = cast<Wide<T>>(descending ? b : a),
            high = cast<Wide<T>>(descending ? a : b);
    return low < high || (low == low && high != high);
}

// Each row of `length` is cut into `count` runs of `span`. Each has `room` in memory.
struct Runs {
    Index length, span;
    Divisor count, room;

    DEVICE Index size_of(Index run) const {
        return least(clamped(length - run * span, span), room.value);
    }
    DEVICE Index start_of(Index row, Index run) const {
        return (row * count.value + run) * room.value;
    }
};

// A binary search. Among equals, those of the earlier run come first.
template <class T>
DEVICE Index
count_before(T value, const T* rivals, Index count, bool are_earlier, bool descending) {
    Index low = 0, high = count;
    while (low < high) {
        Index middle = low + (high - low) / 2;
        bool is_before = are_earlier ? !comes_before(value, rivals[middle], descending)
                                     : comes_before(rivals[middle], value, descending);
        if (is_before) low = middle + 1;
        else high = middle;
    }
    return low;
}

// A block takes as many runs as fit. A thread keeps EACH of their elements, and merging
// changes only their ranks.
template <class Src, class Values, class Places, int EACH> struct SortRuns {
    using T = typename Src::Value;
    Src src;
    Values values;
    Places places;
    Runs runs;
    Index all_runs, runs_in_block;
    Divisor span;
    Index descending;

    struct Element {
        T value;
        Index start, count, rank;  // of its run in shared memory, and its place in that
        Index place, out;          // in the row, and where its run goes
    };

    DEVICE void run() const {
        for (Count first = Count(blockIdx.x) * runs_in_block; first < Count(all_runs);
             first += Count(gridDim.x) * runs_in_block) {
            Element own[EACH];
            unrolled<EACH>([&](int n) {
                own[n] = read(first, threadIdx.x + n * BLOCK);
            });
            for (Index width = 1; width < span.value; width *= 2) merge(own, width);
            unrolled<EACH>([&](int n) {
                const Element& e = own[n];
                if (e.rank >= least(e.count, runs.room.value)) return;
                values.put(e.out + e.rank, e.value);
                places.put(e.out + e.rank, e.place);
            });
        }
    }

    // An empty slot gets a rank that is not below its count.
    DEVICE Element read(Index first, Index slot) const {
        auto [n, rank] = span.split(slot);
        if (n >= runs_in_block || first + n >= all_runs) return {};
        auto [row, run] = runs.count.split(first + n);
        Index place = run * span.value + rank,
              count = least(span.value, runs.length - run * span.value);
        if (rank >= count) return {};
        return {
            src.eval(row * runs.length + place),
            slot - rank,
            count,
            rank,
            place,
            runs.start_of(row, run)
        };
    }

    // Merges each two stretches of `width` that are in order.
    DEVICE void merge(Element (&own)[EACH], Index width) const {
        __shared__ T sorted[EACH * BLOCK];
        unrolled<EACH>([&](int n) {
            if (own[n].rank < own[n].count)
                sorted[own[n].start + own[n].rank] = own[n].value;
        });
        __syncthreads();
        unrolled<EACH>([&](int n) {
            Element& e = own[n];
            Index other = (e.rank & -width) ^ width;
            if (other >= e.count) return;
            Index count = least(width, e.count - other);
            e.rank = (e.rank & ~width) + count_before(
                                             e.value, sorted + e.start + other, count,
                                             e.rank & width, descending
                                         );
        });
        __syncthreads();
    }
};

template <class T, class Values, class Places> struct MergeRuns {
    const T* old_values;
    const long long* old_places;
    Values values;
    Places places;
    Runs old, runs;
    Index size, descending;

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            auto [all_runs, own] = old.room.split(i);
            auto [row, run] = old.count.split(all_runs);
            if (own >= old.size_of(run)) continue;
            Index other = run ^ 1,
                  count = other < old.count.value ? old.size_of(other) : 0;
            const T* rivals = old_values + old.start_of(row, count ? other : run);
            Index rank =
                own + count_before(old_values[i], rivals, count, run & 1, descending);
            if (rank >= runs.room.value) continue;
            values.put(runs.start_of(row, run / 2) + rank, old_values[i]);
            places.put(runs.start_of(row, run / 2) + rank, old_places[i]);
        }
    }
};
