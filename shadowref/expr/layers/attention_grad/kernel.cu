#include "backends/cuda/parts.cu"
#include "expr/layers/attention/scores.cu"

// Attention's gradients, a tile of scores at a time: see fast.pyx. A block owns 64
// tokens and up to 128 columns of their result. One launch owns queries, and gives the
// gradient at q. Another owns keys, and gives those at k and at v from the same scores.
template <
    class Scores, class Grad, class Statistics, class Mean, class Matched, class Values,
    int WIDE, bool OWNS_KEYS, bool WANTS_MATCHED, bool WANTS_VALUES>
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
    Divisor parts, owners, column_tiles;  // the owners are heads
    Index row_tiles;

    // A tile of pairs: a head, and its first query and key.
    struct Corner {
        Index head, query, key;
    };

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [tile, part] = parts.split(t);
            auto [band, across] = column_tiles.split(tile);
            auto [down, head] = owners.split(band);
            // With `causal`, the first keys and the last queries have the most to do.
            if (!OWNS_KEYS) down = row_tiles - 1 - down;
            sweep(head, down * TILE, across * WIDE * TILE, part);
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
        for_each_query(at, [&](Index row, auto for_each_key) {
            T top = statistics.eval(row * COUNT + HIGHEST);
            T share = 1 / statistics.eval(row * COUNT + TOTAL);
            for_each_key([&](int i, int j, Index query, Index key) {
                T score = s.masked(weights.sums[i][j], at.head, s.keys, query, key);
                weights.sums[i][j] =
                    weight_unless(score == lowest<T>(), exp(score - top) * share);
            });
        });
        if constexpr (WANTS_VALUES)
            for_each_tile(values, column, s.width, [&](Tile<T>& to, Index first) {
                mix(to, weights, grad, queries, s.width, first);
            });
        if constexpr (WANTS_MATCHED) {
            Tile<T> slopes = pairs(grad, queries, s.v, keys, s.width);
            for_each_query(at, [&](Index row, auto for_each_key) {
                T centre = mean.eval(row);
                for_each_key([&](int i, int j, Index, Index) {
                    // The weight becomes the gradient at the score.
                    T& w = weights.sums[i][j];
                    w = weight_unless(!is_seen(w), w * (slopes.sums[i][j] - centre));
                });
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

    // Calls visit(row, for_each_key) for this thread's queries. One past the last query
    // is hidden from every key, so any row will do for it.
    template <class Visit> DEVICE void for_each_query(Corner at, Visit visit) const {
        unrolled<OWNED>([&](int m) {
            Index query = at.query + (OWNS_KEYS ? own_column(m) : own_row(m));
            visit(at.head * s.queries + least(query, s.queries - 1), [&](auto pair) {
                unrolled<OWNED>([&](int n) {
                    if (OWNS_KEYS) pair(n, m, query, at.key + own_row(n));
                    else pair(m, n, query, at.key + own_column(n));
                });
            });
        });
    }

    template <class Sink>
    static DEVICE void store(
        const Sink& sink, Index part, Tile<T> (&sums)[WIDE], Tokens rows, Index width,
        Index column, T scale
    ) {
        for_each_tile(sums, column, width, [&](Tile<T>& tile, Index first) {
            Tile<T>::for_each([&](int i, int j) {
                Index y = own_row(i), x = first + own_column(j);
                if (y < rows.count && x < width)
                    sink.put(
                        part, (rows.first + y) * width + x, tile.sums[i][j] * scale
                    );
            });
        });
    }
};
