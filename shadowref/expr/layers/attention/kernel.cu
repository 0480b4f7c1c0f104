#include "backends/cuda/team.cu"
#include "backends/cuda/parts.cu"
#include "expr/layers/attention/narrow.cu"

// Attention with an online softmax: see fast.pyx. Where queries are few, the keys are
// cut into parts for different blocks, and a second launch merges those.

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
#pragma unroll 8
            for (Index part = 0; part < parts.value; ++part)
                softmax.top = larger(softmax.top, part_of_row(row, part)[0]);
#pragma unroll 8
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
template <class Scores, class Sink, int WIDE> struct FewQueries {
    using T = typename Scores::T;
    // Scoring several keys at once lets their loads overlap.
    static constexpr int KEYS = 4, EACH = WIDE * TILE / WARP;
    Scores s;
    Sink sink;
    Index tasks;
    Divisor queries, column_tiles;

    DEVICE void run() const {
        for (Count t = first_thread() / WARP; t < Count(tasks);
             t += all_threads() / WARP) {
            auto [tile, part] = sink.parts.split(t);
            auto [row, across] = column_tiles.split(tile);
            attend(row, across * WIDE * TILE + threadIdx.x % WARP, part);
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
// Its *band* is HIGH such tiles of queries, which tensor cores take at once: see
// narrow.cu.
template <class Scores, class Sink, int HIGH, int WIDE> struct Attention {
    using T = typename Scores::T;
    Scores s;
    Sink sink;
    Index tasks;
    Divisor heads, column_tiles;
    Index bands;

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [tile, part] = sink.parts.split(t);
            auto [band, across] = column_tiles.split(tile);
            auto [down, head] = heads.split(band);
            // Causal attention's last queries have the most to do, so they start first.
            Index first = (bands - 1 - down) * HIGH * TILE;
            Index end = least<Index>(first + HIGH * TILE, s.queries);
            // Tiles that are hidden from all these queries are skipped.
            Index length = s.length_of(head), column = across * WIDE * TILE;
            Span seen = {
                s.seen_by(first, length).first, s.seen_by(end - 1, length).end
            };
            Span own = part_of(seen, part, sink.parts, TILE);
            if constexpr (HAS_TENSOR_CORES && HIGH > 1)
                if (attend_narrow(head, first, column, part, own)) continue;
            for (Index query = first; query < end; query += TILE)
                attend(head, query, column, part, own);
        }
    }

    // Tells whether it has done the work. A tensor core would spread the NaN of a
    // hidden token, so a band with a result that is not finite is left to `attend`.
    DEVICE bool
    attend_narrow(Index head, Index first, Index column, Index part, Span own) const {
        using Narrow = NarrowAttention<Scores, WIDE * TILE>;
        if (!Narrow::suits(s)) return false;
        Narrow warp = {
            s, head, s.length_of(head), first + Index(threadIdx.x / WARP * FRAGMENT)
        };
        warp.attend(column, own);
        bool is_finite = true;
        warp.for_each_sum([&](Index, Index, Online<T>, T sum) {
            is_finite &= fabs(sum) < highest<T>();
        });
        if (__syncthreads_or(!is_finite)) return false;
        warp.for_each_sum([&](Index y, Index x, Online<T> softmax, T sum) {
            sink.put(part, head * s.queries + y, column + x, softmax, sum);
        });
        return true;
    }

    DEVICE void
    attend(Index head, Index query, Index column, Index part, Span own) const {
        Index length = s.length_of(head), start = s.heads_per_key.into(head) * s.keys;
        Tokens queries = {head * s.queries + query, s.queries - query};
        Online<T> softmax[OWNED];
        Tile<T> sums[WIDE];
        for (Index key = own.first; key < own.end; key += TILE) {
            Tokens keys = {start + key, own.end - key};
            Tile<T> tile = match<T>(s.q, queries, s.k, keys, s.depth);
            Tile<T>::for_each([&](int i, int j) {
                Index y = query + own_row(i), x = key + own_column(j);
                tile.sums[i][j] = s.masked(tile.sums[i][j], head, length, y, x);
            });
            unrolled<OWNED>([&](int i) { weigh(tile.sums[i], softmax[i], sums, i); });
            for_each_tile(sums, column, s.width, [&](Tile<T>& to, Index first) {
                mix(to, tile, s.v, keys, s.width, first);
            });
        }
        for_each_tile(
            sums, column, sink.columns.value, [&](Tile<T>& tile, Index first) {
                Tile<T>::for_each([&](int i, int j) {
                    if (Index y = own_row(i); y < queries.count)
                        sink.put(
                            part, queries.first + y, first + own_column(j), softmax[i],
                            tile.sums[i][j]
                        );
                });
            }
        );
    }

    // Turns one query's scores into weights, and rescales its row of the sums.
    static DEVICE void
    weigh(T (&scores)[OWNED], Online<T>& softmax, Tile<T> (&sums)[WIDE], int row) {
        T top = lowest<T>(), total = 0;
        unrolled<OWNED>([&](int j) { top = larger(top, scores[j]); });
        T factor = softmax.raise(fold_lanes<Maximum<T>, 2>(top, WARP));
        unrolled<OWNED>([&](int j) {
            scores[j] =
                weight_unless(scores[j] == lowest<T>(), softmax.weight(scores[j]));
            total += scores[j];
#pragma unroll
            for (Tile<T>& tile : sums) tile.sums[row][j] *= factor;
        });
        softmax.total += fold_lanes<Sum<T>, 2>(total, WARP);
    }
};
