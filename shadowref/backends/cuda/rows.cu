#include "backends/cuda/team.cu"

// Layers that first sum up each row, and then work on it. A team of threads owns a row.
// Each keeps its first KEPT packs of N in registers, so most rows are read only once.

struct Pair {
    double first, second;
};

struct SumOfPairs {
    using Value = Pair;
    static DEVICE Pair identity() { return {0, 0}; }
    static DEVICE Pair combine(Pair a, Pair b) {
        return {a.first + b.first, a.second + b.second};
    }
};

// A few long rows would leave most of a GPU idle, so each is cut into *segments*.
// Blocks cannot wait for each other. So the kernel is launched once for each fold of
// its rule, and once more to write: launch n leaves each segment's share of fold n in
// memory, where the later ones gather it.
struct Segments {
    Pair* shares;  // (folds, rows, segments), or null if the rows are whole
    Divisor count;
    Index length, launch, folds;
};

template <class Src, int KEPT, int N> struct Row {
    using T = Wide<typename Src::Value>;
    using Items = Pack<typename Src::Value, N>;
    const Src& src;
    const Segments& segments;
    Index y, rows, width, segment;
    Span own;
    int lane, team;
    mutable int folds_done;
    Items kept[KEPT];

    DEVICE T at(Index x) const { return cast<T>(src.eval(y * width + x)); }
    DEVICE Items pack_at(Index x) const { return load<N>(src, y * width + x); }
    DEVICE Index column(int k) const { return own.first + (lane + k * team) * N; }
    DEVICE bool is_writing() const { return segments.launch == segments.folds; }

    DEVICE void fetch() {
        unrolled<KEPT>([&](int k) {
            if (column(k) < own.end) kept[k] = pack_at(column(k));
        });
    }

    // Calls visit(first column, pack) for this thread's share.
    template <class Visit> DEVICE void each_pack(Visit visit) const {
        unrolled<KEPT>([&](int k) {
            if (column(k) < own.end) visit(column(k), kept[k]);
        });
        // So many loads are in flight at once.
        constexpr int BATCH = N > 1 ? 2 : (KEPT + 3) / 4;
        Index step = team * N;
        for (Index x = column(KEPT); x < own.end; x += BATCH * step) {
            Items more[BATCH];
            unrolled<BATCH>([&](int k) {
                if (x + k * step < own.end) more[k] = pack_at(x + k * step);
            });
            unrolled<BATCH>([&](int k) {
                if (x + k * step < own.end) visit(x + k * step, more[k]);
            });
        }
    }

    // Calls visit(column, element).
    template <class Visit> DEVICE void each(Visit visit) const {
        each_pack([&](Index x, Items pack) {
            unrolled<N>([&](int n) { visit(x + n, cast<T>(pack.item[n])); });
        });
    }

    // Folds term(column, element) over the whole row.
    template <class Reducer, class Term> DEVICE auto fold(Term term) const {
        using Value = typename Reducer::Value;
        Index n = folds_done++, count = segments.count.value;
        bool is_cut = segments.shares && y < rows;
        auto share = [&](Index s) -> Value& {
            return reinterpret_cast<Value&>(
                segments.shares[(n * rows + y) * count + s]
            );
        };
        Value value = Reducer::identity();
        if (!is_cut || n == segments.launch)
            each([&](Index x, T item) {
                value = Reducer::combine(value, term(x, item));
            });
        else if (n < segments.launch)
            for (Index s = lane; s < count; s += team)
                value = Reducer::combine(value, share(s));
        value = fold_team<Reducer>(value, team);
        if (is_cut && n == segments.launch && lane == 0) share(segment) = value;
        return value;
    }

    // In float64, since a thread may add millions of terms.
    template <class Term> DEVICE double sum(Term term) const {
        return fold<Sum<double>>([&](Index, T value) { return term(value); });
    }

    template <class Out, class Rule>
    DEVICE void write(const Out& out, Rule rule) const {
        if (!is_writing()) return;
        each_pack([&](Index x, Items pack) {
            Pack<decltype(rule(x, T())), N> results;
            unrolled<N>([&](int n) {
                results.item[n] = rule(x + n, cast<T>(pack.item[n]));
            });
            if constexpr (N == 1) out.put(y * width + x, results.item[0]);
            else out.template put_pack<N>(y * width + x, results);
        });
    }

    // Takes an element to its distance from the mean, in standard deviations.
    struct Standardiser {
        T high, low, scale;  // one float may not tell the elements from the mean

        DEVICE T operator()(T value) const { return (value - high - low) * scale; }
    };

    // One fold sums the distances from an origin, and their squares, in float64. For a
    // row of floats that has bits to spare, so the first element will do as the origin.
    // A row of doubles needs its mean, which takes a fold of its own.
    DEVICE Standardiser standardiser(double eps, bool is_centred = true) const {
        double origin = 0;
        if (is_centred && same<T, double>)
            origin = sum([](T value) { return value; }) / width;
        else if (is_centred && y < rows) origin = at(0);
        Pair sums = fold<SumOfPairs>([&](Index, T value) {
            return Pair{value - origin, (value - origin) * (value - origin)};
        });
        double share = 1.0 / width, shift = is_centred ? sums.first * share : 0;
        double variance = sums.second * share;
        if (variance < highest<double>()) variance -= shift * shift;  // not inf - inf
        T high = origin + shift;
        return {
            high, T(origin - high + shift), T(1 / sqrt(larger(variance, 0.0) + eps))
        };
    }

    // The highest score, and the logarithm of the sum of exp(score - highest).
    struct LogSum {
        T highest, rest;
    };

    DEVICE LogSum log_sum() const {
        T top = fold<Maximum<T>>([](Index, T score) { return score; });
        return {top, T(log(sum([&](T score) { return exp(score - top); })))};
    }
};

// `rule.apply(row, out, leads)` does the work of one layer. One thread of a row leads.
template <class Rule, class Out, class Src, int KEPT, int N> struct Rows {
    Rule rule;
    Out out;
    Src src;
    Index rows, width;
    Index team_bits;  // a team has 2 ** team_bits threads
    Segments segments;

    DEVICE void run() const {
        int team = 1 << team_bits, teams = BLOCK >> team_bits;
        for (Count top = Count(blockIdx.x) * teams;
             top < Count(rows * segments.count.value);
             top += Count(gridDim.x) * teams) {
            auto [y, segment] = segments.count.split(top + (threadIdx.x >> team_bits));
            // A team past the last row gets an empty one, but must join the folds.
            Index first = segment * segments.length;
            Span own = {first, y < rows ? least(first + segments.length, width) : 0};
            int lane = threadIdx.x & (team - 1);
            Row<Src, KEPT, N> row = {src,     segments, y,    rows, width,
                                     segment, own,      lane, team};
            row.fetch();
            rule.apply(row, out, y < rows && segment + lane == 0 && row.is_writing());
        }
    }
};
