// A team of threads keeps a row in registers, from its sum of squares to its last
// store.
template <class Weight> struct RmsNorm {
    Weight weight;
    double eps;

    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool) const {
        using T = typename Row::T;
        double squares = row.sum([](T value) { return value * value; });
        T scale = 1 / sqrt(squares / row.width + eps);
        row.write(out, [&](Index x, T value) {
            return value * scale * cast<T>(weight.eval(x));
        });
    }
};
