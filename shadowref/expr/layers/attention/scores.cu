// What attention and its gradients share: the operands, and how scores are made of
// them.
#include "backends/cuda/tile.cu"

template <class Q, class K, class V, class Mask, class Lengths> struct Scores {
    using T = Wide<typename Q::Value>;
    Q q;
    K k;
    V v;
    Mask mask;
    Lengths lengths;
    T scale, softcap;  // which is 0 if there is none
    Index queries, keys, depth, width, diagonal, window, follows_lengths;
    Divisor heads_per_key, heads;

    DEVICE Index length_of(Index head) const { return lengths.eval(heads.into(head)); }

    // The keys that `causal`, the window and the entry's length leave to a query.
    DEVICE Span seen_by(Index query, Index length) const {
        Index end = query + 1 + diagonal - (keys - length) * follows_lengths;
        return {window && end > window ? end - window : 0, least(end, length)};
    }

    DEVICE T masked(T product, Index head, Index length, Index i, Index j) const {
        Span seen = seen_by(i, length);
        if (i >= queries || j < seen.first || j >= seen.end) return lowest<T>();
        T score = softcap ? softcap * tanh(product * scale / softcap) : product * scale;
        auto found = mask.eval((head * queries + i) * keys + j);
        if constexpr (same<typename Mask::Value, bool>)
            return found ? score : lowest<T>();
        else return score + cast<T>(found);
    }
};

// Some rows of a plan that has a row for each token.
struct Tokens {
    Index first, count;
};

// Multiplies each of up to TILE rows of `a` by each of as many rows of `b`.
template <class T, class A, class B>
DEVICE Tile<T> match(const A& a, Tokens of_a, const B& b, Tokens of_b, Index terms) {
    Matrix<T, A> left = {a, of_a.first * terms, of_a.count, terms, 1, Share(true)};
    Matrix<T, B> right = {b, of_b.first * terms, of_b.count, terms, 1, Share(true)};
    Tile<T> tile;
    tile.add_product(left, right, 0, terms);
    return tile;
}

// A hidden token's row may hold NaN, which a weight of 0 would not cancel. So its
// weight is -0, which no other is.
template <class T> DEVICE T weight_unless(bool is_hidden, T weight) {
    return is_hidden ? -T(0) : weight + T(0);
}
template <class T> DEVICE bool is_seen(T weight) {
    return copysign(T(1), weight) > 0 || weight;
}

// Adds a tile of weights times the tokens' rows, from `column` on, to `sums`. Each
// thread holds the weights of four neighbouring tokens, so each panel takes every
// fourth token.
template <class T, class Rows>
DEVICE void
mix(Tile<T>& sums, const Tile<T>& weights, const Rows& rows, Tokens tokens, Index width,
    Index column) {
    Panels<T>& panels = Panels<T>::shared();
    Tile<T> part;  // adding a tile at a time keeps a long sum accurate
    Tile<T> waiting = weights;
#pragma unroll 1
    for (int j = 0; j < OWNED; ++j) {
        Index corner = (tokens.first + j) * width + column;
        Matrix<T, Rows> right = {rows, corner,        width - column,
                                 1,    OWNED * width, Share(false)};
        auto got = right.fetch(0, (tokens.count - j + OWNED - 1) / OWNED);
        right.share.store(panels.right, got);
        bool is_finite = true;
        for_owned([&](int i) {
            is_finite &= fabs(got.item[i]) < highest<T>();
            panels.left.at(own_column() / OWNED, own_row() + i) = waiting.sums[i][0];
            for_owned([&](int n) {
                waiting.sums[i][n] = waiting.sums[i][(n + 1) % OWNED];
            });
        });
        if (!__syncthreads_or(!is_finite)) part.add_panels();
        else
#pragma unroll 1
            for (int term = 0; term < DEPTH; ++term)
                part.add_term(term, [](T weight) { return is_seen(weight); });
        __syncthreads();
    }
    for_each_sum([&](int i, int j) { sums.sums[i][j] += part.sums[i][j]; });
}

// A block sums this many tiles side by side, so it scores once for 128 columns.
constexpr int WIDE = 2, COLUMNS = WIDE * TILE;

// Calls visit(tile, its first column) for those of a block's tiles that start in
// `width`.
template <class Sums, class Visit>
DEVICE void for_each_tile(Sums (&tiles)[WIDE], Index column, Index width, Visit visit) {
#pragma unroll
    for (int n = 0; n < WIDE; ++n)
        if (column + n * TILE < width) visit(tiles[n], column + n * TILE);
}
