#include "backends/cuda/windows.cu"
#include "backends/cuda/staged.cu"

// The adjoint of pooling: each window hands its gradient back to the elements it read.
// A thread owns elements and gathers from the windows that cover them. A thread per
// window would have to add atomically, in no fixed order.

// What an element needs to know of a window that covers it.
template <class Total, class Pooled> struct Window {
    Total grad;
    Pooled pooled;
    Index top, left;
};

// A *rule* gives the share of a window's gradient that goes to the element `mine`.
struct ToAll {
    template <class Total, class T>
    DEVICE Total share(Window<Total, T> window, T) const {
        return window.grad;
    }
};

struct ToEqual {
    template <class Total, class T>
    DEVICE Total share(Window<Total, T> window, T mine) const {
        return window.pooled == mine ? window.grad : Total(0);
    }
};

template <class Total, class Rule, class Src, class Pooled, class Grad> struct Spread {
    using Value = typename Grad::Value;
    using T = Wide<typename Src::Value>;
    Rule rule;
    Src src;
    Pooled pooled;
    Grad grad;
    Windows down, across;
    Divisor height, width, cells_down, cells_across;

    DEVICE Value eval(Index i) const {
        auto [row, x] = width.split(i);
        auto [plane, y] = height.split(row);
        Span rows = down.covering(y), columns = across.covering(x);
        T mine = cast<T>(src.eval(i));
        Total total = 0;
        for (Index py = rows.first; py < rows.end; ++py)
            for (Index px = columns.first; px < columns.end; ++px)
                total = add(total, rule.share(window(plane, py, px), mine));
        return cast<Value>(total);
    }

    DEVICE Window<Total, T> window(Index plane, Index py, Index px) const {
        Index i = (plane * down.number.value + py) * across.number.value + px;
        return {
            cast<Total>(grad.eval(i)), cast<T>(pooled.eval(i)), down.start(py),
            across.start(px)
        };
    }

    // That is all the plain kernel needs. What follows is the same sum, staged.
    //
    // Finding the windows costs far more than adding them up, so a thread takes a
    // *cell*: the stride x stride elements from the corner of one window. The same few
    // windows reach all of those.

    DEVICE StagedSpan<Value> staged(Span span, Tiles& tiles) const {
        Span windows = windows_over(span);
        auto a = tiles.stage(src, span);
        auto b = tiles.stage(pooled, windows);
        auto c = tiles.stage(grad, windows);
        Spread<Total, Rule, decltype(a), decltype(b), decltype(c)> ready = {
            rule, a, b, c, down, across, height, width, cells_down, cells_across
        };
        StagedSpan<Value> tile = tiles.take<Value>(span);
        if (is_square(3, 2)) ready.template by_cells<3, 2>(tile, span);
        else if (is_square(2, 2)) ready.template by_cells<2, 2>(tile, span);
        else copy_span<1>(tile, ready, span);
        __syncthreads();
        return tile;
    }

    DEVICE bool is_square(Index size, Index stride) const {
        return down.size == size && across.size == size &&
               down.stride.value == stride && across.stride.value == stride;
    }

    // The whole rows of windows that reach any cell in the rows of a span.
    DEVICE Span windows_over(Span span) const {
        if (span.first == span.end) return {0, 0};
        auto [first_plane, top] = height.split(width.into(span.first));
        auto [last_plane, bottom] = height.split(width.into(span.end - 1));
        top -= down.stride.split(top + down.before).remainder;
        Index first = least(down.covering(top).first, down.live);
        Index end = down.covering(bottom).end;
        return {
            (first_plane * down.number.value + first) * across.number.value,
            (last_plane * down.number.value + end) * across.number.value
        };
    }

    template <int SIZE, int STRIDE>
    DEVICE void by_cells(StagedSpan<Value> tile, Span span) const {
        if (span.first == span.end) return;
        Index first = cell_row<STRIDE>(span.first) * cells_across.value;
        Index end = (cell_row<STRIDE>(span.end - 1) + 1) * cells_across.value;
        for (Index cell = first + threadIdx.x; cell < end; cell += BLOCK) {
            auto [row, x] = cells_across.split(cell);
            auto [plane, y] = cells_down.split(row);
            // Cells that lie wholly in the padding are not counted.
            Index py = y + Count(down.before) / STRIDE;
            Index px = x + Count(across.before) / STRIDE;
            gather_cell<SIZE, STRIDE>(tile, span, plane, py, px);
        }
    }

    template <int STRIDE> DEVICE Index cell_row(Index i) const {
        auto [plane, y] = height.split(width.into(i));
        return plane * cells_down.value + (y + Count(down.before) % STRIDE) / STRIDE;
    }

    // Fills the cell in the corner of window (py, px), as far as it lies in the span.
    template <int SIZE, int STRIDE>
    DEVICE void gather_cell(
        StagedSpan<Value> tile, Span span, Index plane, Index py, Index px
    ) const {
        constexpr int AREA = STRIDE * STRIDE, REACH = (SIZE + STRIDE - 1) / STRIDE;
        Index places[AREA];
        bool wanted[AREA];
        T mine[AREA];
        Total totals[AREA] = {};
#pragma unroll
        for (int k = 0; k < AREA; ++k) {
            Index y = py * STRIDE - down.before + k / STRIDE;
            Index x = px * STRIDE - across.before + k % STRIDE;
            places[k] = (plane * height.value + y) * width.value + x;
            wanted[k] = within(y, height.value) && within(x, width.value) &&
                        within(places[k] - span.first, span.end - span.first);
            mine[k] = wanted[k] ? cast<T>(src.eval(places[k])) : T(0);
        }
#pragma unroll
        for (int n = REACH * REACH - 1; n >= 0; --n) {  // in the order of `eval`
            int up = n / REACH, back = n % REACH;
            if (!within(py - up, down.live) || !within(px - back, across.live))
                continue;
            auto one = window(plane, py - up, px - back);
#pragma unroll
            for (int k = 0; k < AREA; ++k)
                if (up * STRIDE + k / STRIDE < SIZE &&
                    back * STRIDE + k % STRIDE < SIZE)
                    totals[k] = add(totals[k], rule.share(one, mine[k]));
        }
#pragma unroll
        for (int k = 0; k < AREA; ++k)
            if (wanted[k]) tile.put(places[k], cast<Value>(totals[k]));
    }
};
