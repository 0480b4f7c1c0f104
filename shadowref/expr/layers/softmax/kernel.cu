#include "backends/cuda/team.cu"

// The plain rule, for long rows: the highest score, the sum of the weights, and then
// each weight's share.
struct Softmax {
    template <class Row, class Out>
    DEVICE void apply(const Row& row, const Out& out, bool) const {
        using T = typename Row::T;
        T top = row.template fold<Maximum<T>>([](Index, T score) { return score; });
        T scale = 1 / T(row.sum([&](T score) { return exp(score - top); }));
        row.write(out, [&](Index, T score) {
            return cast<typename Out::Value>(exp(score - top) * scale);
        });
    }
};

// A short row fits in registers, and its weights do too. A team just large enough owns
// it, and each thread keeps its PACKS packs of N scores in registers. N divides the
// width.
template <class Out, class Src, int N, int PACKS> struct ShortSoftmax {
    using T = Wide<typename Src::Value>;
    Out out;
    Src src;
    Index rows, width;
    Index team_bits;  // a team has 2 ** team_bits threads

    DEVICE void run() const {
        int team = 1 << team_bits, teams = BLOCK >> team_bits;
        for (Count top = Count(blockIdx.x) * teams; top < Count(rows);
             top += Count(gridDim.x) * teams) {
            // A team past the last row has nothing to read, but must join the folds.
            Index y = least<Index>(top + (threadIdx.x >> team_bits), rows);
            Index x = (threadIdx.x & (team - 1)) * N;
            normalise(y * width + x, y < rows ? width - x : 0, team);
        }
    }

    // This thread's packs start at `first`, from where the row has `left` more scores.
    DEVICE void normalise(Index first, Index left, int team) const {
        int step = team * N;
        Pack<typename Src::Value, N> scores[PACKS];
#pragma unroll
        for (int p = 0; p < PACKS; ++p)
            if (p * step < left) scores[p] = load<N>(src, first + p * step);

        T highest = lowest<T>(), sum = 0, weights[PACKS][N];
        for_each_score(left, step, [&](int p, int k) {
            highest = larger(highest, cast<T>(scores[p].item[k]));
        });
        highest = fold_team<Maximum<T>>(highest, team);
        for_each_score(left, step, [&](int p, int k) {
            sum += weights[p][k] = exp(cast<T>(scores[p].item[k]) - highest);
        });
        T scale = T(1) / fold_team<Sum<T>>(sum, team);

        Pack<typename Out::Value, N> result;
        for_each_score(left, step, [&](int p, int k) {
            result.item[k] = cast<typename Out::Value>(weights[p][k] * scale);
            if (k == N - 1) out.template put_pack<N>(first + p * step, result);
        });
    }

    // Registers cannot be indexed at run time, so these loops must be unrolled.
    template <class Visit>
    static DEVICE void for_each_score(Index left, int step, Visit visit) {
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
            if (p * step >= left) return;
#pragma unroll
            for (int k = 0; k < N; ++k) visit(p, k);
        }
    }
};
