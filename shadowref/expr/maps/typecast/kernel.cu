template <class To, class Src> struct Typecast {
    using Value = To;
    Src src;

    DEVICE To eval(Index i) const { return cast<To>(src.eval(i)); }

    template <int N> DEVICE Pack<To, N> pack(Index i) const {
        auto from = load<N>(src, i);
        Pack<To, N> to;
#pragma unroll
        for (int k = 0; k < N; ++k) to.item[k] = cast<To>(from.item[k]);
        return to;
    }

    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto from = tiles.stage(src, span);
        return Typecast<To, decltype(from)>{from};
    }
};
