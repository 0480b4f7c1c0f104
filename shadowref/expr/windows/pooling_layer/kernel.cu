#include "backends/cuda/windows.cu"

// One thread owns one window. For L2 the source arrives squared.
template <PoolingType TYPE, class Out, class Reducer, bool UNROLL, class Src>
struct PoolingLayer {
    using Value = Out;
    using Total = typename Reducer::Value;
    Src src;
    Windows down, across;
    Counted rows, columns;

    DEVICE Out eval(Index i) const {
        auto [row, x] = across.number.split(i);
        auto [plane, y] = down.number.split(row);
        Total total = fold_window<Reducer, UNROLL>(src, down, across, plane, y, x);
        if constexpr (TYPE == MAX_POOL) return cast<Out>(total);
        Index height = rows.from(down.start(y)), width = columns.from(across.start(x));
        return cast<Out>(divided(total, height, width));
    }

    static DEVICE Total divided(Total total, Index height, Index width) {
        if constexpr (TYPE == L2_POOL)
            return sqrt(total / (Total(height) * Total(width)));
        else if constexpr (is_float<Total>)
            return total / (Total(height) * Total(width));
        else {  // halves round away from zero
            Total count = least(double(height) * double(width), 4e18);
            return total < 0 ? -((count / 2 - total) / count)
                             : (count / 2 + total) / count;
        }
    }

    // For staged.cu: the same layer, over rows that the block has computed once.
    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto tile = tiles.stage(src, rows_under(down, across, span));
        using Layer = PoolingLayer<TYPE, Out, Reducer, true, decltype(tile)>;
        return Layer{tile, down, across, rows, columns};
    }
};
