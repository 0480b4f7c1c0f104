// A team of threads sums up a row, and one of them looks up the right class's score.
// The labels were checked before this runs.
template <class Label, class Ignored> struct CrossEntropy {
    Label label;
    Ignored ignored;

    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool leads) const {
        using T = typename Row::T;
        auto [top, rest] = row.log_sum();
        if (!leads) return;
        T loss = rest + (top - row.at(cast<Index>(label.eval(row.y))));
        out.put(row.y, ignored.eval(row.y) ? T(0) : loss);
    }
};
