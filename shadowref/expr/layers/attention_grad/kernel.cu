#include "backends/cuda/parts.cu"
#include "expr/layers/attention/scores.cu"

// Attention's gradients, a tile of scores at a time: see fast.pyx. A block owns 64
// tokens and up to 128 columns of their result. One launch owns queries, and gives the
// gradient at q. Another owns keys, and gives those at k and at v from the same scores.
template <
    class Scores, class Grad, class Statistics, class Mean, class Matched, class Values,
    bool OWNS_KEYS, bool WANTS_MATCHED, bool WANTS_VALUES>
struct Backward {
    using T = typename Scores::T;
    enum { HIGHEST, TOTAL, COUNT };
    Scores s;
    Grad grad;
    Statistics statistics;
    Mean mean;
    Matched at_matched;  // takes the gradient at q, or at k
    Values at_values;
    Index tasks;
    Divisor parts, row_tiles, column_tiles;

    // A tile of pairs: a head, and its first query and key.
    struct Corner {
        Index head, query, key;
    };

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [tile, part] = parts.split(t);
            auto [band, across] = column_tiles.split(tile);
            auto [head, down] = row_tiles.split(band);
            sweep(head, down * TILE, across * COLUMNS, part);
        }
    }

    DEVICE void sweep(Index head, Index own, Index column, Index part) const {
        Tile<T> matched[WIDE], values[WIDE];
        Index heads = OWNS_KEYS ? s.heads_per_key.value : 1;
        // Tiles that `causal` hides are skipped.
        Span seen = OWNS_KEYS ? Span{most<Index>(own - s.diagonal, 0), s.queries}
                              : Span{0, least(own + TILE + s.diagonal, s.keys)};
        // A key's sum runs over the queries of every head that shares it.
        Index tiles = (most<Index>(seen.end - seen.first, 0) + TILE - 1) / TILE;
        Span steps = part_of({0, heads * tiles}, part, parts, 1);
        for (Index step = steps.first; step < steps.end; ++step) {
            Index h = head * heads + step / tiles;
            Index other = seen.first + step % tiles * TILE;
            Corner at = {h, OWNS_KEYS ? other : own, OWNS_KEYS ? own : other};
            add_tile(matched, values, at, column);
        }
        Index all = OWNS_KEYS ? s.keys : s.queries;
        Tokens rows = {head * all + own, all - own};
        if (WANTS_MATCHED)
            store(at_matched, part, matched, rows, s.depth, column, s.scale);
        if (WANTS_VALUES) store(at_values, part, values, rows, s.width, column, 1);
    }

    DEVICE void add_tile(
        Tile<T> (&matched)[WIDE], Tile<T> (&values)[WIDE], Corner at, Index column
    ) const {
        Tokens queries = {at.head * s.queries + at.query, s.queries - at.query};
        Tokens keys = {
            s.heads_per_key.into(at.head) * s.keys + at.key, s.keys - at.key
        };
        Tile<T> weights = pairs(s.q, queries, s.k, keys, s.depth);
        for_each_pair(at, [&](int i, int j, Index query, Index key) {
            weights.sums[i][j] = weight(weights.sums[i][j], at.head, query, key);
        });
        if constexpr (WANTS_VALUES)
            for_each_tile(values, column, s.width, [&](Tile<T>& to, Index first) {
                mix(to, weights, grad, queries, s.width, first);
            });
        if constexpr (WANTS_MATCHED) {
            Tile<T> slopes = pairs(grad, queries, s.v, keys, s.width);
            for_each_pair(at, [&](int i, int j, Index query, Index) {
                T& w = weights.sums[i][j];  // which becomes the gradient at the score
                if (!is_seen(w)) return;
                T centre = mean.eval(at.head * s.queries + query);
                w = weight_unless(false, w * (slopes.sums[i][j] - centre));
            });
            for_each_tile(matched, column, s.depth, [&](Tile<T>& to, Index first) {
                if constexpr (OWNS_KEYS) mix(to, weights, s.q, queries, s.depth, first);
                else mix(to, weights, s.k, keys, s.depth, first);
            });
        }
    }

    // The tile's rows are the tokens that this block owns.
    template <class A, class B>
    static DEVICE Tile<T>
    pairs(const A& a, Tokens queries, const B& b, Tokens keys, Index terms) {
        if constexpr (OWNS_KEYS) return match<T>(b, keys, a, queries, terms);
        else return match<T>(a, queries, b, keys, terms);
    }

    template <class Visit> static DEVICE void for_each_pair(Corner at, Visit visit) {
        for_each_sum([&](int i, int j) {
            int y = own_row() + i, x = own_column() + j;
            visit(i, j, at.query + (OWNS_KEYS ? x : y), at.key + (OWNS_KEYS ? y : x));
        });
    }

    DEVICE T weight(T product, Index head, Index query, Index key) const {
        T score = s.masked(product, head, s.keys, query, key);
        if (score == lowest<T>()) return weight_unless(true, score);
        Index at = (head * s.queries + query) * COUNT;
        return exp(score - statistics.eval(at + HIGHEST)) / statistics.eval(at + TOTAL);
    }

    template <class Sink>
    static DEVICE void store(
        const Sink& sink, Index part, Tile<T> (&sums)[WIDE], Tokens rows, Index width,
        Index column, T scale
    ) {
        for_each_tile(sums, column, width, [&](Tile<T>& tile, Index first) {
            for_each_sum([&](int i, int j) {
                Index y = own_row() + i, x = first + own_column() + j;
                if (y < rows.count && x < width)
                    sink.put(
                        part, (rows.first + y) * width + x, tile.sums[i][j] * scale
                    );
            });
        });
    }
};
