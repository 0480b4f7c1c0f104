template <class Src, class Val, class Columns> struct Fill {
    using Value = typename Src::Value;
    Src src;
    Val val;
    Columns index;
    Divisor width;

    DEVICE Value eval(Index i) const {
        auto [y, x] = width.split(i);
        return x == cast<Index>(index.eval(y)) ? val.eval(y) : src.eval(i);
    }
};
