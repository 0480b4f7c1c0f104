// A team of threads keeps a row in registers, from its maximum to its last store.
struct LogSoftmax {
    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool) const {
        using T = typename Row::T;
        auto sum = row.log_sum();
        row.write(out, [&](Index, T score) {
            return (score - sum.highest) - sum.rest;
        });
    }
};
