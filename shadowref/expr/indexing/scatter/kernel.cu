// Atomic writes would leave the winner, and the order of a sum, to chance. So each line
// of indices is sorted first, stably. The updates for one position then lie together
// and in their order, and the thread of the first of them deals with them all.

// An index, counted from the front.
template <class Src> struct FromTheFront {
    using Value = long long;
    Src src;
    Index extent;

    DEVICE long long eval(Index i) const {
        long long position = src.eval(i);
        return position < 0 ? position + extent : position;
    }
};

// The result is (outer, extent, inner), and the updates are (outer, count, inner).
// `Line` says where the sorted indices of an update's line start.
template <class Total, class Out, class Updates, class Line, bool ADDS> struct Scatter {
    using Value = typename Out::Value;
    Out out;
    Updates updates;
    Line line;
    const long long* positions;
    const long long* order;  // which update each of those belongs to
    Index size, extent;
    Divisor count, inner;

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            auto [row, x] = inner.split(i);
            auto [outer, m] = count.split(row);
            Index start = line.source(i), k = start + m, end = start + count.value;
            Index position = positions[k],
                  place = (outer * extent + position) * inner.value + x;
            auto update = [&, outer = outer, x = x](Index n) {
                return updates.eval(
                    (outer * count.value + Index(order[n])) * inner.value + x
                );
            };
            if (position == extent) continue;  // which writes nothing
            if constexpr (ADDS) {
                if (m && positions[k - 1] == position) continue;
                Total total = cast<Total>(out.eval(place));
                for (; k < end && positions[k] == position; ++k)
                    total = add(total, cast<Total>(update(k)));
                out.put(place, cast<Value>(total));
            } else if (k + 1 == end || positions[k + 1] != position)
                out.put(place, update(k));
        }
    }
};
