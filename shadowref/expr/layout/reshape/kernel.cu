// Plans number their elements in row-major order, which a reshape does not change.
template <class Src> struct Reshape {
    using Value = typename Src::Value;
    Src src;

    DEVICE Value eval(Index i) const { return src.eval(i); }
    template <int N> DEVICE Pack<Value, N> pack(Index i) const {
        return load<N>(src, i);
    }
    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto same_order = tiles.stage(src, span);
        return Reshape<decltype(same_order)>{same_order};
    }
};
