#include "backends/cuda/rows.cu"

// A team of threads keeps a row in registers, and gives its gradient: see fast.pyx.
// It also leaves the row's statistics, for the sum at the weight, which runs down the
// columns.
template <class Weight, class Grad, class Statistics, bool CENTRED>
struct NormGradient {
    Weight weight;
    Grad grad;
    Statistics statistics;
    double eps;
    Divisor groups, area;
    Index channels;  // in one group

    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool leads) const {
        using T = typename Row::T;
        auto standard = row.standardiser(eps, CENTRED);
        if (leads) {
            statistics.put(row.y * 3, standard.high);
            statistics.put(row.y * 3 + 1, standard.low);
            statistics.put(row.y * 3 + 2, standard.scale);
        }
        Index first = groups.split(row.y).remainder * channels;
        auto weighted = [&](Index x) {
            return grad.eval(row.y * row.width + x) * weight.eval(first + area.into(x));
        };
        Pair sums = row.template fold<SumOfPairs>([&](Index x, T value) {
            T g = weighted(x);
            return Pair{g, g * standard(value)};
        });
        T shift = CENTRED ? T(sums.first / row.width) : 0,
          slope = T(sums.second / row.width);
        row.write(out, [&](Index x, T value) {
            return (weighted(x) - shift - standard(value) * slope) * standard.scale;
        });
    }
};

// The terms of the sums at the weight and at the bias, side by side, so that one
// reduction gives both. Each image has `sums` copies of its shape. If it WEIGHS, the
// first is the weight's.
template <class Src, class Grad, class Statistics, bool WEIGHS> struct ParameterTerms {
    using Value = typename Src::Value;
    Src src;
    Grad grad;
    Statistics statistics;
    Divisor width, image, sums;

    DEVICE Value eval(Index n) const {
        auto [copy, place] = image.split(n);
        auto [outer, which] = sums.split(copy);
        Index i = outer * image.value + place, at = width.into(i) * 3;
        if (!WEIGHS) return grad.eval(i);
        Value distance = src.eval(i) - statistics.eval(at) - statistics.eval(at + 1);
        // With no branch, the loads of several terms are in flight at once.
        Value standard = distance * statistics.eval(at + 2);
        return grad.eval(i) * (which ? 1 : standard);
    }
};

// Two outputs of one length, end to end.
template <class First, class Second> struct EndToEnd {
    using Value = typename First::Value;
    First first;
    Second second;
    Index length;

    DEVICE Value eval(Index i) const {
        return i < length ? first.eval(i) : second.eval(i - length);
    }
    DEVICE void put(Index i, Value value) const {
        if (i < length) first.put(i, value);
        else second.put(i - length, value);
    }
};
