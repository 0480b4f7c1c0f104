#include "backends/cuda/remap.cu"
#include "backends/cuda/team.cu"
#include "backends/cuda/tensor_cores.cu"
#include "expr/layers/attention/scores.cu"

// Attention in 16-bit floats, on tensor cores.

// Eight 16-bit numbers. A pack of those would be taken apart as soon as it is loaded,
// which waits for the load. So what lies in memory is read as whole words.
using Eight = Pack<unsigned, 4>;

template <class Plan> DEVICE Eight as_words(const Plan& plan, Index i) {
    auto pack = load<8>(plan, i);
    Eight words;
    __builtin_memcpy(&words, &pack, sizeof words);
    return words;
}
template <class Plan> DEVICE Eight eight_of(const Plan& plan, Index i) {
    return as_words(plan, i);
}
template <class T> DEVICE Eight eight_of(const Dense<T>& plan, Index i) {
    if (!plan.template aligned<8>()) return as_words(plan, i);
    return *reinterpret_cast<const Eight*>(plan.data + i);
}
template <class Formula, class Src>
DEVICE Eight eight_of(const Remapped<Formula, Src>& plan, Index i) {
    if (plan.in_order < 8) return as_words(plan, i);
    return eight_of(plan.src, plan.formula.source(i));
}

// For heads of up to FEATURES. A warp takes 16 queries. Its fragments of scores lie
// just as the next product wants its left factor, so the weights never leave their
// registers. Only keys and values pass through shared memory.
template <class Scores, int FEATURES> struct NarrowAttention {
    using T = typename Scores::Element;
    static constexpr int PACK = 8, KEYS = 32, PACKS = KEYS * FEATURES / PACK / BLOCK;
    // Keeps small weights from underflowing in float16.
    static constexpr float GAIN = same<T, Bfloat16> ? 1 : 1 << 14;
    using Rows = Eight[KEYS][FEATURES / PACK + 1];  // the spare pack is for the banks

    const Scores& s;
    Index head, length, query;  // which is the warp's first
    Fragment<LEFT> queries[FEATURES / FRAGMENT];
    FragmentOfSums sums[FEATURES / FRAGMENT];
    Online<float> softmax[2];  // each `total` is this lane's share, until the end

    static DEVICE bool suits(const Scores& s) {
        return s.depth <= FEATURES && s.depth % PACK == 0 && s.width % PACK == 0;
    }

    // The whole block must call.
    DEVICE void attend(Index column, Span keys) {
        __shared__ Rows k, v;
        Index start = s.heads_per_key.into(head) * s.keys;
        read_queries();
        // Each trip starts the loads of the next keys, and works while they come.
        for (Index next = keys.first;; next += KEYS) {
            Eight next_k[PACKS] = {}, next_v[PACKS] = {};
            for_each_pack([&](int p, int y, int x) {
                Index token = start + next + y, feature = x * PACK;
                if (next + y >= keys.end) return;
                if (feature < s.depth)
                    next_k[p] = eight_of(s.k, token * s.depth + feature);
                if (column + feature < s.width)
                    next_v[p] = eight_of(s.v, token * s.width + column + feature);
            });
            if (next > keys.first) add_keys(k, v, next - KEYS);
            __syncthreads();
            if (next >= keys.end) break;
            for_each_pack([&](int p, int y, int x) {
                k[y][x] = next_k[p], v[y][x] = next_v[p];
            });
            __syncthreads();
        }
        unrolled<2>([&](int r) {
            softmax[r].total = fold_lanes<Sum<float>>(softmax[r].total, 4);
        });
    }

    template <class Visit> static DEVICE void for_each_pack(Visit visit) {
        unrolled<PACKS>([&](int p) {
            int n = threadIdx.x + p * BLOCK;
            visit(p, n / (FEATURES / PACK), n % (FEATURES / PACK));
        });
    }

    DEVICE void read_queries() {
        unrolled<FEATURES / FRAGMENT * 4>([&](int m) {
            Index y = query + FragmentOfSums::row(m % 4 * 2);
            Index x = m / 4 * FRAGMENT + FragmentOfSums::column(m % 4 * 2);
            Pack<T, 2> pair = {};
            if (y < s.queries && x < s.depth)
                pair = load<2>(s.q, (head * s.queries + y) * s.depth + x);
            __builtin_memcpy(&queries[m / 4].pairs[m % 4], &pair, sizeof pair);
        });
    }

    using Products = FragmentOfSums[KEYS / FRAGMENT];

    DEVICE void add_keys(const Rows& k, const Rows& v, Index key) {
        Products scores;
        unrolled<FEATURES / FRAGMENT>([&](int d) {
            unrolled<KEYS / FRAGMENT>([&](int j) {
                auto at = [&](int y, int x) {
                    return &k[j * FRAGMENT + y][(d * FRAGMENT + x) / PACK];
                };
                scores[j].template add_product<T>(
                    queries[d], Fragment<RIGHT>::of_rows(at)
                );
            });
        });
        float factors[2];
        unrolled<2>([&](int r) { factors[r] = weigh(scores, r, key); });
        mix(scores, v, factors);
    }

    // Turns this lane's row r into weights. Returns what rescales the row's sums.
    DEVICE float weigh(Products& scores, int r, Index key) {
        auto each = [&](auto visit) {
            unrolled<KEYS / 4>([&](int m) {
                int n = 2 * r + m % 2 + m / 2 % 2 * 4;
                visit(
                    scores[m / 4].sums[n],
                    key + m / 4 * FRAGMENT + FragmentOfSums::column(n)
                );
            });
        };
        Index y = query + FragmentOfSums::row(2 * r);
        if (s.is_plain(y, length, {key, key + KEYS}))
            each([&](float& score, Index) { score *= s.scale; });
        else
            each([&](float& score, Index x) {
                score = s.masked(score, head, length, y, x);
            });
        float top = lowest<float>(), total = 0;
        each([&](float score, Index) { top = most(score, top); });
        float factor = softmax[r].raise(fold_lanes<Maximum<float>>(top, 4));
        each([&](float& score, Index) {
            total += score = quick_exp(score - softmax[r].origin());
        });
        softmax[r].total += total;
        return factor;
    }

    // A weight has more bits than T, so it goes in as a high and a low part.
    DEVICE void mix(const Products& weights, const Rows& v, const float (&factors)[2]) {
        Fragment<LEFT> high[KEYS / FRAGMENT], low[KEYS / FRAGMENT];
        unrolled<KEYS / 4>([&](int m) {
            const float* w = weights[m / 4].sums + m % 4 * 2;
            unsigned near = high[m / 4].pairs[m % 4] =
                pair_of<T>(w[0] * GAIN, w[1] * GAIN);
            low[m / 4].pairs[m % 4] = pair_of<T>(
                w[0] * GAIN - item_of<T>(near, 0), w[1] * GAIN - item_of<T>(near, 1)
            );
        });
        unrolled<FEATURES / FRAGMENT>([&](int d) {
            // A tensor core rounds towards zero, so its own sums are kept short.
            FragmentOfSums part;
            unrolled<KEYS / FRAGMENT>([&](int j) {
                auto at = [&](int x, int y) {
                    return &v[j * FRAGMENT + y][(d * FRAGMENT + x) / PACK];
                };
                auto values = Fragment<RIGHT>::of_columns(at);
                part.add_product<T>(low[j], values);
                part.add_product<T>(high[j], values);
            });
            unrolled<8>([&](int n) {
                sums[d].sums[n] = multiply_add(
                    sums[d].sums[n], factors[n / 2 % 2], part.sums[n] / GAIN
                );
            });
        });
    }

    // Calls visit(query, column, softmax, sum) for this lane's sums.
    template <class Visit> DEVICE void for_each_sum(Visit visit) const {
        unrolled<FEATURES / FRAGMENT * 8>([&](int m) {
            int d = m / 8, n = m % 8;
            if (Index y = query + FragmentOfSums::row(n); y < s.queries)
                visit(
                    y, d * FRAGMENT + FragmentOfSums::column(n), softmax[n / 2 % 2],
                    sums[d].sums[n]
                );
        });
    }
};
