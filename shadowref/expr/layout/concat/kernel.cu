// Seen as a matrix that starts at the axis, each row is one of lhs, then one of rhs.
template <class Lhs, class Rhs> struct Concat {
    using Value = typename Lhs::Value;
    Lhs lhs;
    Rhs rhs;
    Divisor width;
    Index seam;

    template <int N> DEVICE Pack<Value, N> from_one_part(Index i) const {
        auto [row, x] = width.split(i);
        if (x < seam) return load<N>(lhs, row * seam + x);
        return load<N>(rhs, row * (width.value - seam) + x - seam);
    }

    DEVICE Value eval(Index i) const { return from_one_part<1>(i).item[0]; }

    template <int N> DEVICE Pack<Value, N> pack(Index i) const {
        if ((seam | width.value) % N) return one_by_one<N>(*this, i);
        return from_one_part<N>(i);
    }
};
