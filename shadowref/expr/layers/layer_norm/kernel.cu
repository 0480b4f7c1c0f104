// A team of threads keeps a row in registers, from its mean to its last store.
template <class Weight, class Bias> struct LayerNorm {
    Weight weight;
    Bias bias;
    double eps;

    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool) const {
        using T = typename Row::T;
        auto standard = row.standardiser(eps);
        row.write(out, [&](Index x, T value) {
            return standard(value) * cast<T>(weight.eval(x)) + cast<T>(bias.eval(x));
        });
    }
};
