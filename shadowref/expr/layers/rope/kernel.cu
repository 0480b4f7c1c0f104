// Each thread reads both features of its pair, and gives one of them.
template <class T, class Src, class Cos, class Sin, bool INTERLEAVED> struct Rope {
    using Value = typename Src::Value;
    Src src;
    Cos cos;
    Sin sin;
    Divisor features;
    Index pairs;

    DEVICE Value eval(Index i) const {
        auto [row, feature] = features.split(i);
        if (feature >= 2 * pairs) return src.eval(i);
        bool is_second = INTERLEAVED ? feature & 1 : feature >= pairs;
        Index gap = INTERLEAVED ? 1 : pairs;
        Index angle =
            row * pairs + (INTERLEAVED ? feature >> 1 : feature - is_second * pairs);
        T own = cast<T>(src.eval(i)) * cast<T>(cos.eval(angle));
        T other =
            cast<T>(src.eval(is_second ? i - gap : i + gap)) * cast<T>(sin.eval(angle));
        return cast<Value>(is_second ? own + other : own - other);
    }
};
