#include "backends/cuda/team.cu"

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
        double plain = 0, product = 0;
        row.each([&](Index x, T value) {
            T g = weighted(x);
            plain += g;
            product += g * standard(value);
        });
        T shift = CENTRED ? T(fold_team<Sum<double>>(plain, row.team) / row.width) : 0;
        T slope = T(fold_team<Sum<double>>(product, row.team) / row.width);
        row.write(out, [&](Index x, T value) {
            return (weighted(x) - shift - standard(value) * slope) * standard.scale;
        });
    }
};

// The terms of the sum at the weight: the gradient times the standardised source.
template <class Src, class Grad, class Statistics> struct WeightTerms {
    using Value = typename Src::Value;
    Src src;
    Grad grad;
    Statistics statistics;
    Divisor width;

    DEVICE Value eval(Index i) const {
        Index at = width.into(i) * 3;
        Value distance = src.eval(i) - statistics.eval(at) - statistics.eval(at + 1);
        return grad.eval(i) * (distance * statistics.eval(at + 2));
    }
};
