// Exact is double for floats, and for integers a 64-bit type that wraps.
template <class T, class Exact> struct Range {
    using Value = T;
    Exact start, step;
    Divisor repeat;

    DEVICE T eval(Index i) const {
        return cast<T>(start + Exact(repeat.into(i)) * step);
    }
};
