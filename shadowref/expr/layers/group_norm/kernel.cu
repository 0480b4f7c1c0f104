// A group's channels lie one after another, so each group is one row.
template <class Weight, class Bias> struct GroupNorm {
    Weight weight;
    Bias bias;
    double eps;
    Divisor groups, area;
    Index channels;  // in one group

    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool) const {
        using T = typename Row::T;
        auto standard = row.standardiser(eps);
        Index first = groups.split(row.y).remainder * channels;
        row.write(out, [&](Index x, T value) {
            Index c = first + area.into(x);
            return standard(value) * cast<T>(weight.eval(c)) + cast<T>(bias.eval(c));
        });
    }
};
