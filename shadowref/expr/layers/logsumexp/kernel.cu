// A team of threads sums up a row, and one of them stores the result.
struct LogSumExp {
    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool leads) const {
        using T = typename Row::T;
        auto [top, rest] = row.log_sum();
        bool is_infinite = top == highest<T>() || top == lowest<T>();
        if (leads) out.put(row.y, is_infinite ? top : top + rest);
    }
};
