// What attention and its gradients share: the operands, and how scores are made of
// them.
#include "backends/cuda/tile.cu"

template <class Q, class K, class V, class Mask, class Lengths> struct Scores {
    using T = Wide<typename Q::Value>;
    using Element = typename Q::Value;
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

    // Whether a query's scores with some keys are simply its scaled products.
    DEVICE bool is_plain(Index query, Index length, Span some) const {
        Span seen = seen_by(query, length);
        if constexpr (!same<Mask, Uniform<bool>>) return false;
        else
            return mask.value && !softcap && seen.first <= some.first &&
                   some.end <= seen.end;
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

// One query's softmax so far.
template <class T> struct Online {
    T top = lowest<T>(), total = 0;

    DEVICE T origin() const { return top == lowest<T>() ? 0 : top; }
    DEVICE T weight(T score) const { return exp(score - origin()); }

    // Takes in a new highest score. Returns what rescales the sums so far.
    DEVICE T raise(T score) {
        T before = top;
        top = larger(top, score);
        T factor = weight(before);
        total *= factor;
        return factor;
    }
};

// Some rows of a plan that has a row for each token.
struct Tokens {
    Index first, count;
};

// Multiplies each of up to TILE rows of `a` by each of as many rows of `b`.
template <class T, class A, class B>
DEVICE Tile<T> match(const A& a, Tokens of_a, const B& b, Tokens of_b, Index terms) {
    Matrix<A> left = {a, of_a.first * terms, of_a.count, terms, 1, Share(true)};
    Matrix<B> right = {b, of_b.first * terms, of_b.count, terms, 1, Share(true)};
    return Tile<T>::product(left, right, {0, terms});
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
// panel takes one of a thread's columns of weights.
template <class T, class Rows>
DEVICE void
mix(Tile<T>& sums, Tile<T> weights, const Rows& rows, Tokens tokens, Index width,
    Index column) {
    Index corner = tokens.first * width + column,
          end = least<Index>(tokens.count, TILE);
    Matrix<Rows> right = {rows, corner, width - column, 1, width, Share(false)};
    typename Rows::Value next[OWNED] = {};
    right.fetch(next, 0, end);
    Tile<T> part;  // adding a tile at a time keeps a long sum accurate
#pragma unroll 1
    for (int j = 0; j < OWNED; ++j) {
        auto& panels = Tile<T>::Factors::shared(j % 2);
        panels.right.write(next, right.share.term, right.share.first_line);
        T own[OWNED];
        bool is_finite = true;
        unrolled<OWNED>([&](int i) {
            is_finite &= fabs(cast<T>(next[i])) < highest<T>();
            next[i] = typename Rows::Value(), own[i] = weights.sums[i][0];
            unrolled<OWNED - 1>([&](int n) {
                weights.sums[i][n] = weights.sums[i][n + 1];
            });
        });
        panels.left.write(own, own_column(), own_row());
        right.fetch(next, (j + 1) * DEPTH, end);
        if (!__syncthreads_or(!is_finite)) part.add_panels(panels);
        else
#pragma unroll 1
            for (int term = 0; term < DEPTH; ++term)
                part.add_term(panels, term, [](T weight) { return is_seen(weight); });
    }
    // No barrier is due: these panels were on side 1, and the next go on side 0.
    sums.add_tile(part);
}

// A block sums WIDE tiles side by side, so that it scores once for them all. This calls
// visit(tile, its first column) for those that start in `width`.
template <class Sums, int WIDE, class Visit>
DEVICE void for_each_tile(Sums (&tiles)[WIDE], Index column, Index width, Visit visit) {
    unrolled<WIDE>([&](int n) {
        if (column + n * TILE < width) visit(tiles[n], column + n * TILE);
    });
}
