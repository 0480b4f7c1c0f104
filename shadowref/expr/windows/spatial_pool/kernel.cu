#include "backends/cuda/windows.cu"

// One thread owns one window. Its neighbours read the same rows, which the cache
// serves.
template <class Reducer, bool UNROLL, class Src> struct Pool {
    using Value = typename Src::Value;
    Src src;
    Windows down, across;

    DEVICE Value eval(Index i) const {
        auto [row, x] = across.number.split(i);
        auto [plane, y] = down.number.split(row);
        return cast<Value>(
            fold_window<Reducer, UNROLL>(src, down, across, plane, y, x)
        );
    }

    // For staged.cu: the same pool, over rows that the block has computed once.
    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto rows = tiles.stage(src, rows_under(down, across, span));
        return Pool<Reducer, true, decltype(rows)>{rows, down, across};
    }
};
