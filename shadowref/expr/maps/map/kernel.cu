#include "backends/cuda/ops.cu"

// Maps. Operands arrive cast and broadcast; 16-bit floats are widened for the op, whose
// result is then rounded to the map's own type. `staged` rebuilds a map over its staged
// operands: see backends/cuda/staged.cu.

template <class Op, class Out, class... In> DEVICE Out apply(In... operands) {
    return cast<Out>(Op::of(cast<Wide<In>>(operands)...));
}

template <class Op, class Out, int N, class... In>
DEVICE Pack<Out, N> apply_to_each(Pack<In, N>... operands) {
    Pack<Out, N> result;
#pragma unroll
    for (int k = 0; k < N; ++k) result.item[k] = apply<Op, Out>(operands.item[k]...);
    return result;
}

template <class Op, class Out, class A> struct UnaryMap {
    using Value = Out;
    A a;

    DEVICE Out eval(Index i) const { return apply<Op, Out>(a.eval(i)); }
    template <int N> DEVICE Pack<Out, N> pack(Index i) const {
        return apply_to_each<Op, Out>(load<N>(a, i));
    }
    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto x = tiles.stage(a, span);
        return UnaryMap<Op, Out, decltype(x)>{x};
    }
};

template <class Op, class Out, class A, class B> struct BinaryMap {
    using Value = Out;
    A a;
    B b;

    DEVICE Out eval(Index i) const { return apply<Op, Out>(a.eval(i), b.eval(i)); }
    template <int N> DEVICE Pack<Out, N> pack(Index i) const {
        return apply_to_each<Op, Out>(load<N>(a, i), load<N>(b, i));
    }
    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto x = tiles.stage(a, span);
        auto y = tiles.stage(b, span);
        return BinaryMap<Op, Out, decltype(x), decltype(y)>{x, y};
    }
};

template <class Op, class Out, class A, class B, class C> struct TernaryMap {
    using Value = Out;
    A a;
    B b;
    C c;

    DEVICE Out eval(Index i) const {
        return apply<Op, Out>(a.eval(i), b.eval(i), c.eval(i));
    }
    template <int N> DEVICE Pack<Out, N> pack(Index i) const {
        return apply_to_each<Op, Out>(load<N>(a, i), load<N>(b, i), load<N>(c, i));
    }
    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        auto x = tiles.stage(a, span);
        auto y = tiles.stage(b, span);
        auto z = tiles.stage(c, span);
        return TernaryMap<Op, Out, decltype(x), decltype(y), decltype(z)>{x, y, z};
    }
};
