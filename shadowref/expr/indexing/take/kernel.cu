// A formula that reads a plan of its own. The indices were checked before this runs.
template <class Rows> struct Take {
    Rows index;
    Divisor width;

    DEVICE Index source(Index i) const {
        auto [y, x] = width.split(i);
        return cast<Index>(index.eval(y)) * width.value + x;
    }
};
