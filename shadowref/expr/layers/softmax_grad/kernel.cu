// The labels were checked before this runs.
template <class Src, class Label> struct SoftmaxGrad {
    using Value = typename Src::Value;
    Src src;
    Label label;
    Divisor classes;

    DEVICE Value eval(Index i) const {
        auto [row, k] = classes.split(i);
        Value probability = src.eval(i);
        if (k != cast<Index>(label.eval(row))) return probability;
        return cast<Value>(cast<Wide<Value>>(probability) - 1);
    }
};
