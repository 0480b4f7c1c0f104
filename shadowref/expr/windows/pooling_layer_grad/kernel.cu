#include "backends/cuda/spread.cu"

// The loop is every pool's: see Spread, in backends/cuda/spread.cu. A layer brings its
// own rule for sharing out a window's gradient.
template <class Total, class Rule, class Src, class Pooled, class Grad>
using PoolingLayerGrad = Spread<Total, Rule, Src, Pooled, Grad>;

// For AVG and L2. The window of an L2 layer carries the layer's output.
template <PoolingType TYPE> struct ByCount {
    Counted rows, columns;

    template <class Total, class T>
    DEVICE Total share(Window<Total, T> window, T mine) const {
        Total count = Total(rows.from(window.top)) * Total(columns.from(window.left));
        if constexpr (TYPE == AVG_POOL) return window.grad / count;
        else if (window.pooled == 0) return 0;
        else return window.grad * (Total(mine) / (count * Total(window.pooled)));
    }
};

// In a MAX layer only a window's first maximum counts. So the rule ToEqual compares
// numbers and not values: an element's own, and that of the window's winner.
template <class T> struct Number {
    using Value = T;

    DEVICE T eval(Index i) const { return i; }
};

// For each window, the number of its first maximum, or of its first NaN.
template <class T, bool UNROLL, class Src> struct FirstMaximum {
    using Value = T;
    Src src;
    Windows down, across;

    DEVICE T eval(Index i) const {
        auto [row, px] = across.number.split(i);
        auto [plane, py] = down.number.split(row);
        auto number = [&, plane = plane](Index y, Index x) {
            return (plane * down.extent + y) * across.extent + x;
        };
        Index winner = number(down.reads(py).first, across.reads(px).first);
        auto best = lowest<Wide<typename Src::Value>>();
        visit_window<UNROLL>(down, across, py, px, [&](Index y, Index x) {
            auto value = cast<decltype(best)>(src.eval(number(y, x)));
            if (!(value <= best) && best == best) best = value, winner = number(y, x);
        });
        return winner;
    }

    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto rows = tiles.stage(src, rows_under(down, across, span));
        return FirstMaximum<T, true, decltype(rows)>{rows, down, across};
    }
};
