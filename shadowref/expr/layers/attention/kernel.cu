#include "backends/cuda/team.cu"
#include "backends/cuda/parts.cu"
#include "expr/layers/attention/scores.cu"

// Attention with an online softmax: see fast.pyx. Where queries are few, the keys are
// cut into parts for different blocks, and a second launch merges those.

// One query's softmax so far.
template <class T> struct Online {
    T top = lowest<T>(), total = 0;

    DEVICE T weight(T score) const {
        return exp(score - (top == lowest<T>() ? 0 : top));
    }

    // Takes in a new highest score. Returns what rescales the sums so far.
    DEVICE T raise(T score) {
        T before = top;
        top = larger(top, score);
        T factor = weight(before);
        total *= factor;
        return factor;
    }
};

// Where the sums go. `unrounded` and `statistics` are for a backward pass.
template <class T, class Out, class Unrounded, class Statistics> struct Merged {
    T* partial;  // (rows, parts, 2 + columns): a top, a total and the sums. Or null.
    Out out;
    Unrounded unrounded;
    Statistics statistics;
    Index size, width;
    Divisor parts, columns;  // `columns` is the width, but at least 1

    DEVICE T* part_of_row(Index row, Index part) const {
        return partial + (row * parts.value + part) * (2 + columns.value);
    }

    DEVICE void
    put(Index part, Index row, Index column, Online<T> softmax, T sum) const {
        if (column >= columns.value) return;
        if (!partial) return finish(row, column, softmax, sum);
        T* own = part_of_row(row, part);
        own[2 + column] = sum;
        if (column == 0) own[0] = softmax.top, own[1] = softmax.total;
    }

    DEVICE void finish(Index row, Index column, Online<T> softmax, T sum) const {
        T mean = softmax.total == 0 ? 0 : sum / softmax.total;
        if (column < width) {
            out.put(row * width + column, mean);
            unrounded.put(row * width + column, mean);
        }
        if (column > 0) return;
        statistics.put(row * 2, softmax.top);
        statistics.put(row * 2 + 1, softmax.total);
    }

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            auto [row, column] = columns.split(i);
            Online<T> softmax;
            T sum = 0;
            for (Index part = 0; part < parts.value; ++part)
                softmax.top = larger(softmax.top, part_of_row(row, part)[0]);
            for (Index part = 0; part < parts.value; ++part) {
                const T* own = part_of_row(row, part);
                T factor = softmax.weight(own[0]);
                softmax.total += own[1] * factor;
                sum += own[2 + column] * factor;
            }
            finish(row, column, softmax, sum);
        }
    }
};

// The plain kernel, for a few queries, as in decoding. A warp takes one query through
// some keys, and its lanes share out the features.
template <class Scores, class Sink> struct FewQueries {
    using T = typename Scores::T;
    // Scoring several keys at once lets their loads overlap.
    static constexpr int KEYS = 4, EACH = COLUMNS / WARP;
    Scores s;
    Sink sink;
    Index tasks;
    Divisor queries, column_tiles;

    DEVICE void run() const {
        for (Count t = first_thread() / WARP; t < Count(tasks);
             t += all_threads() / WARP) {
            auto [tile, part] = sink.parts.split(t);
            auto [row, across] = column_tiles.split(tile);
            attend(row, across * COLUMNS + threadIdx.x % WARP, part);
        }
    }

    DEVICE void attend(Index row, Index column, Index part) const {
        auto [head, query] = queries.split(row);
        Index length = s.length_of(head), start = s.heads_per_key.into(head) * s.keys;
        Span own = part_of(s.seen_by(query, length), part, sink.parts, KEYS);
        Online<T> softmax;
        T sums[EACH] = {};
        for (Index key = own.first; key < own.end; key += KEYS) {
            T scores[KEYS], top = lowest<T>();
            products(scores, row, {start + key, own.end - key});
#pragma unroll
            for (int n = 0; n < KEYS; ++n) {
                scores[n] = s.masked(scores[n], head, length, query, key + n);
                top = larger(top, scores[n]);
            }
            T factor = softmax.raise(top);
#pragma unroll
            for (T& sum : sums) sum *= factor;
#pragma unroll
            for (int n = 0; n < KEYS; ++n)
                if (scores[n] != lowest<T>())
                    add_value(sums, softmax, scores[n], start + key + n, column);
        }
#pragma unroll
        for (int e = 0; e < EACH; ++e)
            sink.put(part, row, column + e * WARP, softmax, sums[e]);
    }

    DEVICE void products(T (&sums)[KEYS], Index row, Tokens keys) const {
#pragma unroll
        for (T& sum : sums) sum = 0;
        for (Index d = threadIdx.x % WARP; d < s.depth; d += WARP) {
            T q = cast<T>(s.q.eval(row * s.depth + d));
#pragma unroll
            for (int n = 0; n < KEYS; ++n)
                if (n < keys.count) {
                    T k = cast<T>(s.k.eval((keys.first + n) * s.depth + d));
                    sums[n] = multiply_add(q, k, sums[n]);
                }
        }
#pragma unroll
        for (T& sum : sums) sum = fold_lanes<Sum<T>>(sum, WARP);
    }

    DEVICE void add_value(
        T (&sums)[EACH], Online<T>& softmax, T score, Index token, Index column
    ) const {
        T weight = softmax.weight(score);
        softmax.total += weight;
#pragma unroll
        for (int e = 0; e < EACH; ++e, column += WARP)
            if (column < s.width) {
                T value = cast<T>(s.v.eval(token * s.width + column));
                sums[e] = multiply_add(weight, value, sums[e]);
            }
    }
};

// With more queries, a block takes 64 of them through tiles of 64 keys: see tile.cu.
template <class Scores, class Sink> struct Attention {
    using T = typename Scores::T;
    Scores s;
    Sink sink;
    Index tasks;
    Divisor row_tiles, column_tiles;

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [tile, part] = sink.parts.split(t);
            auto [band, across] = column_tiles.split(tile);
            auto [head, down] = row_tiles.split(band);
            attend(head, down * TILE, across * COLUMNS, part);
        }
    }

    DEVICE void attend(Index head, Index query, Index column, Index part) const {
        Index length = s.length_of(head), start = s.heads_per_key.into(head) * s.keys;
        Tokens queries = {head * s.queries + query, s.queries - query};
        // Tiles that are hidden from all these queries are skipped.
        Index last = query + least<Index>(queries.count, TILE) - 1;
        Span seen = {s.seen_by(query, length).first, s.seen_by(last, length).end};
        Span own = part_of(seen, part, sink.parts, TILE);
        Online<T> softmax[OWNED];
        Tile<T> sums[WIDE];
        for (Index key = own.first; key < own.end; key += TILE) {
            Tokens keys = {start + key, own.end - key};
            Tile<T> tile = match<T>(s.q, queries, s.k, keys, s.depth);
            for_each_sum([&](int i, int j) {
                Index y = query + own_row() + i, x = key + own_column() + j;
                tile.sums[i][j] = s.masked(tile.sums[i][j], head, length, y, x);
            });
            for_owned([&](int i) { weigh(tile.sums[i], softmax[i], sums, i); });
            for_each_tile(sums, column, s.width, [&](Tile<T>& to, Index first) {
                mix(to, tile, s.v, keys, s.width, first);
            });
        }
        for_each_tile(
            sums, column, sink.columns.value, [&](Tile<T>& tile, Index first) {
                for_each_sum([&](int i, int j) {
                    if (Index y = own_row() + i; y < queries.count)
                        sink.put(
                            part, queries.first + y, first + own_column() + j,
                            softmax[i], tile.sums[i][j]
                        );
                });
            }
        );
    }

    // Turns one query's scores into weights, and rescales its row of the sums.
    static DEVICE void
    weigh(T (&scores)[OWNED], Online<T>& softmax, Tile<T> (&sums)[WIDE], int row) {
        T top = lowest<T>(), total = 0;
        for_owned([&](int j) { top = larger(top, scores[j]); });
        T factor = softmax.raise(fold_lanes<Maximum<T>>(top, ACROSS));
        for_owned([&](int j) {
            scores[j] =
                weight_unless(scores[j] == lowest<T>(), softmax.weight(scores[j]));
            total += scores[j];
#pragma unroll
            for (Tile<T>& tile : sums) tile.sums[row][j] *= factor;
        });
        softmax.total += fold_lanes<Sum<T>>(total, ACROSS);
    }
};
