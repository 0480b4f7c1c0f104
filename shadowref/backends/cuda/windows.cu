// Sliding windows along one axis: the twin of core.windows.Windows.
struct Windows {
    Index extent, size, before;
    Index live;  // windows from this one on start past the data
    Divisor stride, number;

    // Where window i starts. Stopping at `live` keeps the product from overflowing.
    DEVICE Index start(Index i) const { return least(i, live) * stride.value - before; }
    // The positions that window i reads.
    DEVICE Span reads(Index i) const {
        if (i >= live) return {extent, extent};
        return {most<Index>(start(i), 0), clamped(start(i) + size, extent)};
    }

    // The windows that read a position.
    DEVICE Span covering(Index position) const {
        Index offset = position + before;
        Index first = offset < size ? 0 : stride.into(offset - size) + 1;
        return {first, least(stride.into(offset) + 1, live)};
    }
};

enum PoolingType { MAX_POOL, AVG_POOL, L2_POOL };

// Along one axis, a window's divisor counts its positions from `first` to `end`.
struct Counted {
    Index size, first, end;

    DEVICE Index from(Index start) const {
        return start + least(size, end - start) - most(start, first);
    }
};

// The whole rows of the source that a span of windows reads.
DEVICE Span rows_under(const Windows& down, const Windows& across, Span windows) {
    if (windows.first == windows.end) return {0, 0};
    auto [first_plane, top] = down.number.split(across.number.into(windows.first));
    auto [last_plane, bottom] = down.number.split(across.number.into(windows.end - 1));
    Index first = first_plane * down.extent + down.reads(top).first;
    Index end = last_plane * down.extent + down.reads(bottom).end;
    return {first * across.extent, end * across.extent};
}

// Calls visit(row, column) for each position of a SIZE x SIZE window that holds data.
// This is straight-line code: all its loads are in flight at once, and a thread at the
// edge takes the same path as the rest of its warp.
template <int SIZE, class Visit>
DEVICE void
visit_unrolled(Index top, Index left, Index height, Index width, Visit visit) {
#pragma unroll
    for (int tap = 0; tap < SIZE * SIZE; ++tap) {
        Index row = top + tap / SIZE, column = left + tap % SIZE;
        if (within(row, height) && within(column, width)) visit(row, column);
    }
}

// The same for window (y, x) of any size. With UNROLL the commonest skip the loops.
template <bool UNROLL, class Visit>
DEVICE void visit_window(
    const Windows& down, const Windows& across, Index y, Index x, Visit visit
) {
    if constexpr (UNROLL) {
        Index top = down.start(y), left = across.start(x);
        if (down.size == 3 && across.size == 3)
            return visit_unrolled<3>(top, left, down.extent, across.extent, visit);
        if (down.size == 2 && across.size == 2)
            return visit_unrolled<2>(top, left, down.extent, across.extent, visit);
    }
    Span rows = down.reads(y), columns = across.reads(x);
    for (Index row = rows.first; row < rows.end; ++row)
        for (Index column = columns.first; column < columns.end; ++column)
            visit(row, column);
}

// Reads a plan as a stack of planes. One with a `pixel` method, such as a pad, would
// only have to divide a flat index to get these three back.
template <class Src>
DEVICE auto pixel_of(const Src& src, Index plane, Index y, Index x, Index, int)
    -> decltype(src.pixel(plane, y, x)) {
    return src.pixel(plane, y, x);
}
template <class Src>
DEVICE auto pixel_of(const Src& src, Index, Index, Index, Index flat, long) {
    return src.eval(flat);
}

// Folds window (y, x) of one plane.
template <class Reducer, bool UNROLL, class Src>
DEVICE typename Reducer::Value fold_window(
    const Src& src, const Windows& down, const Windows& across, Index plane, Index y,
    Index x
) {
    using Total = typename Reducer::Value;
    Total total = Reducer::identity();
    visit_window<UNROLL>(down, across, y, x, [&](Index row, Index column) {
        Index flat = (plane * down.extent + row) * across.extent + column;
        auto value = pixel_of(src, plane, row, column, flat, 0);
        total = Reducer::combine(total, cast<Total>(value));
    });
    return total;
}
