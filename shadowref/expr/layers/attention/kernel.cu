#include "backends/cuda/team.cu"

// Attention a tile of keys at a time, with an online softmax: see fast.pyx. A block
// owns 32 queries of one head, and up to 128 columns of their output. A team of 8
// threads owns one query, and keeps its sums in registers.
template <
    class Q, class K, class V, class Mask, class Lengths, class Out, class Unrounded,
    class Statistics>
struct Attention {
    using T = Wide<typename Q::Value>;
    static constexpr int SIDE = 32, TEAM = BLOCK / SIDE, EACH = SIDE / TEAM, PANELS = 4;
    using Shared = T[SIDE][SIDE + 1];
    static constexpr T MASKED = -1;  // in place of a weight

    Q q;
    K k;
    V v;
    Mask mask;
    Lengths lengths;
    Out out;
    // What a backward pass reads.
    Unrounded unrounded;
    Statistics statistics;
    T scale, softcap;  // which is 0 if there is none
    Index tasks, queries, keys, depth, width, diagonal, window, follows_lengths;
    Divisor row_tiles, column_tiles, heads_per_key, heads;

    struct Tile {
        Index head, query, key;
    };

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [band, across] = column_tiles.split(t);
            auto [head, down] = row_tiles.split(band);
            attend({head, down * SIDE, 0}, across * SIDE * PANELS);
        }
    }

    DEVICE void attend(Tile tile, Index column) const {
        __shared__ Shared left, right;
        int y = threadIdx.x / TEAM, x = threadIdx.x % TEAM;
        T top = lowest<T>(), total = 0, sums[PANELS][EACH] = {};
        // Tiles that are hidden from all these queries are skipped.
        tile.key = seen_by(tile.head, tile.query).first;
        Index end = seen_by(tile.head, tile.query + SIDE - 1).end;
        for (; tile.key < end; tile.key += SIDE) {
            T scores[EACH] = {};
            score(scores, tile, left, right);
            T factor = weigh(scores, top, total, left[y]);
#pragma unroll
            for (int p = 0; p < PANELS; ++p)
                if (column + p * SIDE < width)
                    mix(sums[p], factor, tile, column + p * SIDE, left[y], right);
        }
        Index row = tile.head * queries + tile.query + y;
#pragma unroll
        for (int n = 0; n < PANELS * EACH; ++n) {
            Index e = column + x + n * TEAM, i = tile.query + y;
            T mean = total == 0 ? 0 : sums[n / EACH][n % EACH] / total;
            if (i < queries && e < width) {
                out.put(row * width + e, mean);
                unrounded.put(row * width + e, mean);
            }
        }
        if (column == 0 && x < 2 && tile.query + y < queries)
            statistics.put(row * 2 + x, x == 0 ? top : total);
    }

    DEVICE Index length_of(Index head) const { return lengths.eval(heads.into(head)); }

    DEVICE Span seen_by(Index head, Index query) const {
        Index length = length_of(head);
        Index end = query + 1 + diagonal - (keys - length) * follows_lengths;
        return {window && end > window ? end - window : 0, least(end, length)};
    }

    // Some rows of one matrix in a stack: `first` on, of `rows` in all. The last few
    // may be `unread`.
    struct Rows {
        Index matrix, rows, first, unread = 0;
    };

    // Copies part of a matrix, with zeros past its edges.
    template <class Plan>
    static DEVICE void
    fetch(Shared& tile, const Plan& plan, Rows at, Index columns, Index column) {
#pragma unroll
        for (int n = threadIdx.x; n < SIDE * SIDE; n += BLOCK) {
            Index i = at.first + n / SIDE, j = column + n % SIDE;
            T value = 0;
            if (i < at.rows - at.unread && j < columns)
                value = cast<T>(plan.eval((at.matrix * at.rows + i) * columns + j));
            tile[n / SIDE][n % SIDE] = value;
        }
    }

    // Multiplies this team's row of `a` by this thread's rows of `b`.
    template <class A, class B>
    static DEVICE void match(
        T (&sums)[EACH], const A& a, Rows of_a, const B& b, Rows of_b, Index terms,
        Shared& left, Shared& right
    ) {
        int y = threadIdx.x / TEAM, x = threadIdx.x % TEAM;
        for (Index d = 0; d < terms; d += SIDE) {
            fetch(left, a, of_a, terms, d);
            fetch(right, b, of_b, terms, d);
            __syncthreads();
#pragma unroll 8
            for (int n = 0; n < SIDE; ++n)
#pragma unroll
                for (int j = 0; j < EACH; ++j)
                    sums[j] += left[y][n] * right[x + j * TEAM][n];
            __syncthreads();
        }
    }

    DEVICE Rows keys_of(Tile tile) const {
        return {
            heads_per_key.into(tile.head), keys, tile.key, keys - length_of(tile.head)
        };
    }

    DEVICE void score(T (&scores)[EACH], Tile tile, Shared& left, Shared& right) const {
        int y = threadIdx.x / TEAM, x = threadIdx.x % TEAM;
        Rows of_q = {tile.head, queries, tile.query};
        match(scores, q, of_q, k, keys_of(tile), depth, left, right);
#pragma unroll
        for (int j = 0; j < EACH; ++j)
            scores[j] =
                masked(scores[j], tile.head, tile.query + y, tile.key + x + j * TEAM);
    }

    DEVICE T masked(T product, Index head, Index i, Index j) const {
        Span seen = seen_by(head, i);
        if (i >= queries || j < seen.first || j >= seen.end) return lowest<T>();
        T score = softcap ? softcap * tanh(product * scale / softcap) : product * scale;
        auto found = mask.eval((head * queries + i) * keys + j);
        if constexpr (same<typename Mask::Value, bool>)
            return found ? score : lowest<T>();
        else return score + cast<T>(found);
    }

    // Turns one query's scores into weights. Returns what rescales its sums so far.
    DEVICE T weigh(const T (&scores)[EACH], T& top, T& total, T* weights) const {
        T before = top, part = 0;
#pragma unroll
        for (int j = 0; j < EACH; ++j) top = larger(top, scores[j]);
        top = fold_lanes<Maximum<T>>(top, TEAM);
        T shift = top == lowest<T>() ? 0 : top, factor = exp(before - shift);
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            T weight = exp(scores[j] - shift);
            part += weight;
            weights[threadIdx.x % TEAM + j * TEAM] =
                scores[j] == lowest<T>() ? MASKED : weight;
        }
        total = total * factor + fold_lanes<Sum<T>>(part, TEAM);
        return factor;
    }

    DEVICE void
    mix(T (&sums)[EACH], T factor, Tile tile, Index column, const T* weights,
        Shared& values) const {
        fetch(values, v, keys_of(tile), width, column);
        __syncthreads();
        T parts[EACH] = {};
#pragma unroll 8
        for (int n = 0; n < SIDE; ++n)
            if (weights[n] != MASKED)  // its value may be NaN, which 0 does not cancel
#pragma unroll
                for (int j = 0; j < EACH; ++j)
                    parts[j] += weights[n] * values[n][threadIdx.x % TEAM + j * TEAM];
#pragma unroll
        for (int j = 0; j < EACH; ++j) sums[j] = sums[j] * factor + parts[j];
        __syncthreads();
    }
};
