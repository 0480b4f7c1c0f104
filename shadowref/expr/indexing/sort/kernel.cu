// A merge sort in which no thread waits for another. Each element works out its own
// place, by counting the elements that come before it.
//
// The first launch sorts each *run* of a few neighbours. Each later launch merges the
// runs in pairs. No run keeps more than k elements, so the rest are never sorted.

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

template <class Src, class Values, class Places> struct SortRuns {
    Src src;
    Values values;
    Places places;
    Runs runs;
    Index size;
    Divisor length, span;
    Index descending;

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            auto [row, place] = length.split(i);
            auto [run, own] = span.split(place);
            auto value = src.eval(i);
            Index rank = 0, count = least(span.value, length.value - run * span.value);
            for (Index other = 0; other < count; ++other) {
                auto rival = src.eval(i - own + other);
                rank += other < own ? !comes_before(value, rival, descending)
                                    : comes_before(rival, value, descending);
            }
            if (rank >= runs.room.value) continue;
            values.put(runs.start_of(row, run) + rank, value);
            places.put(runs.start_of(row, run) + rank, place);
        }
    }
};

template <class T, class Values, class Places> struct MergeRuns {
    const T* old_values;
    const long long* old_places;
    Values values;
    Places places;
    Runs old, runs;
    Index size, descending;

    // A binary search. Among equals, those of the earlier run come first.
    DEVICE Index
    count_before(T value, const T* rivals, Index count, bool are_earlier) const {
        Index low = 0, high = count;
        while (low < high) {
            Index middle = low + (high - low) / 2;
            bool is_before = are_earlier
                                 ? !comes_before(value, rivals[middle], descending)
                                 : comes_before(rivals[middle], value, descending);
            if (is_before) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            auto [all_runs, own] = old.room.split(i);
            auto [row, run] = old.count.split(all_runs);
            if (own >= old.size_of(run)) continue;
            Index other = run ^ 1,
                  count = other < old.count.value ? old.size_of(other) : 0;
            const T* rivals = old_values + old.start_of(row, count ? other : run);
            Index rank = own + count_before(old_values[i], rivals, count, run & 1);
            if (rank >= runs.room.value) continue;
            values.put(runs.start_of(row, run / 2) + rank, old_values[i]);
            places.put(runs.start_of(row, run / 2) + rank, old_places[i]);
        }
    }
};
