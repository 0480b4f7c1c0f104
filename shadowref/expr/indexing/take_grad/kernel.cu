// The indices have been sorted, so those of one row lie together, and a binary search
// finds them. Adding atomically would need no sort, but the order of a float sum would
// change from run to run.
template <class Total, class Src> struct TakeGrad {
    using Value = typename Src::Value;
    Src src;
    const long long* rows;
    const long long* order;  // the row of the source that each of those belongs to
    Index count;
    Divisor width;

    DEVICE Value eval(Index i) const {
        auto [r, x] = width.split(i);
        Index k = 0, high = count;
        while (k < high) {
            Index middle = k + (high - k) / 2;
            if (rows[middle] < r) k = middle + 1;
            else high = middle;
        }
        Total total = 0;
        for (; k < count && rows[k] == r; ++k) {
            Value term = src.eval(Index(order[k]) * width.value + x);
            total = add(total, cast<Total>(term));
        }
        return cast<Value>(total);
    }
};
