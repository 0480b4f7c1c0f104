// Pads the middle axis of (outer, extent, inner). Several axes nest one each.
enum class Border { constant, edge, reflect, wrap };

template <Border MODE, class Src> struct PadAxis {
    using Value = typename Src::Value;
    Src src;
    Value value;
    Index extent, before;
    Index phase;  // where in a period the output's first row lies
    Divisor inner, padded, period;

    DEVICE Index source_row(Index y) const {
        if (MODE == Border::constant) return y - before;
        if (MODE == Border::edge) return clamped(y - before, extent - 1);
        Index row = period.split(y + phase).remainder;
        return MODE == Border::wrap ? row : least(row, period.value - row);
    }

    template <int N> DEVICE Pack<Value, N> from_one_row(Index i) const {
        auto [rows, x] = inner.split(i);
        auto [outer, y] = padded.split(rows);
        Index row = source_row(y);
        if (MODE != Border::constant || within(row, extent))
            return load<N>(src, (outer * extent + row) * inner.value + x);
        Pack<Value, N> pack;
#pragma unroll
        for (int k = 0; k < N; ++k) pack.item[k] = value;
        return pack;
    }

    DEVICE Value eval(Index i) const { return from_one_row<1>(i).item[0]; }

    template <int N> DEVICE Pack<Value, N> pack(Index i) const {
        return inner.value % N ? one_by_one<N>(*this, i) : from_one_row<N>(i);
    }
};
