// The host has grouped the source's rows by index >> bits, where bits is usually 0.
// Group g is order[starts[g]] to order[starts[g + 1] - 1]. Adding atomically would need
// no grouping, but the order of a float sum would change from run to run.
template <class Total, class Src> struct TakeGrad {
    using Value = typename Src::Value;
    Src src;
    const long long* starts;
    const long long* order;
    const long long* rows;  // the index of each of those
    Index bits;
    Divisor width;

    DEVICE Value eval(Index i) const {
        auto [r, x] = width.split(i);
        Total total = 0;
        for (Index k = starts[r >> bits]; k < starts[(r >> bits) + 1]; ++k) {
            if (bits && rows[k] != r) continue;
            Value term = src.eval(Index(order[k]) * width.value + x);
            total = add(total, cast<Total>(term));
        }
        return cast<Value>(total);
    }
};
