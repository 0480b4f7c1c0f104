#include "backends/cuda/team.cu"

// Layers that first sum up each row, and then work on it. A team of threads owns a row.
// Each keeps its first KEPT elements in registers, so most rows are read only once.

template <class Src, int KEPT> struct Row {
    using T = Wide<typename Src::Value>;
    const Src& src;
    Index y, width;
    int lane, team;
    T kept[KEPT];

    DEVICE T at(Index x) const { return cast<T>(src.eval(y * width + x)); }

    DEVICE void fetch() {
#pragma unroll
        for (int k = 0; k < KEPT; ++k)
            if (lane + k * team < width) kept[k] = at(lane + k * team);
    }

    // Calls visit(column, element) for this thread's share.
    template <class Visit> DEVICE void each(Visit visit) const {
#pragma unroll
        for (int k = 0; k < KEPT; ++k)
            if (lane + k * team < width) visit(lane + k * team, kept[k]);
        for (Index x = lane + KEPT * team; x < width; x += team) visit(x, at(x));
    }

    template <class Term> DEVICE double sum(Term term) const {
        double total = 0;  // a thread may add millions of terms
        each([&](Index, T value) { total += term(value); });
        return fold_team<Sum<double>>(total, team);
    }

    template <class Out, class Rule>
    DEVICE void write(const Out& out, Rule rule) const {
        each([&](Index x, T value) { out.put(y * width + x, rule(x, value)); });
    }

    // Takes an element to its distance from the mean, in standard deviations.
    struct Standardiser {
        T high, low, scale;  // one float may not tell the elements from the mean

        DEVICE T operator()(T value) const { return (value - high - low) * scale; }
    };

    DEVICE Standardiser standardiser(double eps, bool is_centred = true) const {
        double mean = is_centred ? sum([](T value) { return value; }) / width : 0;
        Standardiser centred = {T(mean), T(mean - T(mean)), 1};
        double squares = sum([&](T value) { return centred(value) * centred(value); });
        return {centred.high, centred.low, T(1 / sqrt(squares / width + eps))};
    }

    // The highest score, and the logarithm of the sum of exp(score - highest).
    struct LogSum {
        T highest, rest;
    };

    DEVICE LogSum log_sum() const {
        T top = lowest<T>();
        each([&](Index, T score) { top = larger(top, score); });
        top = fold_team<Maximum<T>>(top, team);
        return {top, T(log(sum([&](T score) { return exp(score - top); })))};
    }
};

// `rule.apply(row, out, leads)` does the work of one layer. One thread of a row leads.
template <class Rule, class Out, class Src, int KEPT> struct Rows {
    Rule rule;
    Out out;
    Src src;
    Index rows, width;
    Index team_bits;  // a team has 2 ** team_bits threads

    DEVICE void run() const {
        int team = 1 << team_bits, teams = BLOCK >> team_bits;
        for (Count top = Count(blockIdx.x) * teams; top < Count(rows);
             top += Count(gridDim.x) * teams) {
            // A team past the last row gets an empty one, but must join the folds.
            Index y = top + (threadIdx.x >> team_bits);
            int lane = threadIdx.x & (team - 1);
            Row<Src, KEPT> row = {src, y, y < rows ? width : 0, lane, team};
            row.fetch();
            rule.apply(row, out, y < rows && lane == 0);
        }
    }
};
