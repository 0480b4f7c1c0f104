// Attention's gradients, a tile of scores at a time: see fast.pyx. A block owns 32
// tokens and up to 128 columns of their result, and a team of 8 threads owns one token.
// `Forward` is attention/kernel.cu's struct, which has the operands and the scores.
template <class Forward, class Grad, class Statistics, class Mean, int WANTED>
struct Backward {
    using T = typename Forward::T;
    using Shared = typename Forward::Shared;
    using Rows = typename Forward::Rows;
    static constexpr int SIDE = Forward::SIDE, TEAM = Forward::TEAM,
                         EACH = Forward::EACH, PANELS = Forward::PANELS;
    enum { AT_Q, AT_K, AT_V };
    enum { HIGHEST, TOTAL, COUNT };
    static constexpr bool OWNS_KEYS = WANTED >= AT_K;
    Forward f;
    Grad grad;
    Statistics statistics;
    Mean mean;
    Index tokens, columns;

    struct Tile {
        Rows queries, keys;
    };
    // What one thread has of one tile: its token against EACH of the others.
    struct Pairs {
        T scores[EACH], slopes[EACH];
        Index query[EACH];
    };

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(f.tasks); t += gridDim.x) {
            auto [band, across] = f.column_tiles.split(t);
            auto [head, down] = f.row_tiles.split(band);
            sweep(head, down * SIDE, across * SIDE * PANELS);
        }
    }

    DEVICE void sweep(Index head, Index own, Index column) const {
        __shared__ Shared left, right;
        T sums[PANELS][EACH] = {};
        Index heads = OWNS_KEYS ? f.heads_per_key.value : 1;
        // Tiles that `causal` hides are skipped.
        Index first = OWNS_KEYS ? most<Index>(own - f.diagonal, 0) : 0;
        Index end = OWNS_KEYS ? f.queries : least(own + SIDE + f.diagonal, f.keys);
        for (Index h = head * heads; h < (head + 1) * heads; ++h)
            for (Index other = first; other < end; other += SIDE) {
                Tile tile = {
                    {h, f.queries, OWNS_KEYS ? other : own},
                    {f.heads_per_key.into(h), f.keys, OWNS_KEYS ? own : other}
                };
                Pairs pairs = pairs_of(tile, left, right);
                mix(sums, pairs, tile, column, left, right);
            }
        if (own + Index(threadIdx.x / TEAM) < tokens)
            store(head * tokens + own + threadIdx.x / TEAM, column, sums);
    }

    DEVICE Pairs pairs_of(Tile tile, Shared& left, Shared& right) const {
        Pairs p = {};
        Index terms = WANTED == AT_V ? 0 : f.width;
        if constexpr (OWNS_KEYS) {
            f.match(p.scores, f.k, tile.keys, f.q, tile.queries, f.depth, left, right);
            f.match(p.slopes, f.v, tile.keys, grad, tile.queries, terms, left, right);
        } else {
            f.match(p.scores, f.q, tile.queries, f.k, tile.keys, f.depth, left, right);
            f.match(p.slopes, grad, tile.queries, f.v, tile.keys, terms, left, right);
        }
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            int own = threadIdx.x / TEAM, other = threadIdx.x % TEAM + j * TEAM;
            Index i = tile.queries.first + (OWNS_KEYS ? other : own);
            Index key = tile.keys.first + (OWNS_KEYS ? own : other);
            p.scores[j] = f.masked(p.scores[j], tile.queries.matrix, i, key);
            p.query[j] = tile.queries.matrix * f.queries + i;
        }
        return p;
    }

    // The gradient at a score, or for v the weight.
    DEVICE T weight(const Pairs& p, int j) const {
        Index at = p.query[j] * COUNT;
        T power = exp(p.scores[j] - statistics.eval(at + HIGHEST));
        T share = power / statistics.eval(at + TOTAL);
        return WANTED == AT_V ? share : share * (p.slopes[j] - mean.eval(p.query[j]));
    }

    // Adds the others' rows, times their weights, to the sums.
    DEVICE void
    mix(T (&sums)[PANELS][EACH], const Pairs& p, Tile tile, Index column,
        Shared& weights, Shared& rows) const {
        __shared__ bool seen[SIDE][SIDE];
        int y = threadIdx.x / TEAM, x = threadIdx.x % TEAM;
#pragma unroll
        for (int j = 0; j < EACH; ++j)
            if ((seen[y][x + j * TEAM] = p.scores[j] != lowest<T>()))
                weights[y][x + j * TEAM] = weight(p, j);
#pragma unroll
        for (int panel = 0; panel < PANELS; ++panel, column += SIDE) {
            if (column >= columns) continue;
            if constexpr (WANTED == AT_Q)
                f.fetch(rows, f.k, tile.keys, columns, column);
            if constexpr (WANTED == AT_K)
                f.fetch(rows, f.q, tile.queries, columns, column);
            if constexpr (WANTED == AT_V)
                f.fetch(rows, grad, tile.queries, columns, column);
            __syncthreads();
            T parts[EACH] = {};
#pragma unroll 8
            for (int n = 0; n < SIDE; ++n)
                if (seen[y][n])  // a masked row may hold NaN, which 0 does not cancel
#pragma unroll
                    for (int j = 0; j < EACH; ++j)
                        parts[j] += weights[y][n] * rows[n][x + j * TEAM];
#pragma unroll
            for (int j = 0; j < EACH; ++j) sums[panel][j] += parts[j];
            __syncthreads();
        }
    }

    DEVICE void store(Index row, Index column, const T (&sums)[PANELS][EACH]) const {
        T scale = WANTED == AT_V ? 1 : f.scale;
#pragma unroll
        for (int n = 0; n < PANELS * EACH; ++n)
            if (Index e = column + threadIdx.x % TEAM + n * TEAM; e < columns)
                f.out.put(row * columns + e, sums[n / EACH][n % EACH] * scale);
    }
};
