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
// reduction gives both. Each image has `sums` copies of its shape, from number `first`
// on.
template <class Src, class Grad, class Statistics> struct ParameterTerms {
    using Value = typename Src::Value;
    enum { AT_WEIGHT, AT_BIAS };
    Src src;
    Grad grad;
    Statistics statistics;
    Divisor width, image, sums;
    Index first;

    DEVICE Value eval(Index n) const {
        auto [copy, place] = image.split(n);
        auto [outer, which] = sums.split(copy);
        Index i = outer * image.value + place, at = width.into(i) * 3;
        if (first + which == AT_BIAS) return grad.eval(i);
        Value distance = src.eval(i) - statistics.eval(at) - statistics.eval(at + 1);
        return grad.eval(i) * (distance * statistics.eval(at + 2));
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
