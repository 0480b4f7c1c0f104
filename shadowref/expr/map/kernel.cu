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

template <class T> DEVICE bool is_negative(T x) {
    if constexpr (same<T, bool>) return false;
    else if constexpr (T(-1) < T(1)) return x < T(0);
    else return false;
}

// Powers by squaring. A negative one truncates to 0, unless the base is 1 or -1.
template <class T> DEVICE T integer_power(T base, T exponent) {
    if (is_negative(exponent) && base != T(1) && base != T(-1)) return 0;
    T result = 1;
    for (unsigned long long bits = exponent; bits; bits >>= 1) {
        if (bits & 1) result = multiply(result, base);
        base = multiply(base, base);
    }
    return result;
}

// int64 meets uint64 only in comparisons, where C++ would make -1 enormous.
template <class A, class B> DEVICE bool less(A a, B b) {
    if constexpr (same<A, B>) return a < b;
    else if (is_negative(a) || is_negative(b)) return is_negative(a);
    else return (unsigned long long)a < (unsigned long long)b;
}

template <class A, class B> DEVICE bool equal(A a, B b) {
    if constexpr (same<A, B>) return a == b;
    else return !less(a, b) && !less(b, a);
}

namespace op {
struct plus {
    template <class T> static DEVICE T of(T x, T y) { return add(x, y); }
};
struct minus {
    template <class T> static DEVICE T of(T x, T y) { return subtract(x, y); }
};
struct mul {
    template <class T> static DEVICE T of(T x, T y) { return multiply(x, y); }
};
struct div {
    template <class T> static DEVICE T of(T x, T y) { return x / y; }
};
struct maximum {
    template <class T> static DEVICE T of(T x, T y) { return larger(x, y); }
};
struct minimum {
    template <class T> static DEVICE T of(T x, T y) { return smaller(x, y); }
};
struct power {
    template <class T> static DEVICE T of(T x, T y) {
        // The exponent is a run-time value, and pow takes eighty instructions.
        if constexpr (is_float<T>) return y == T(2) ? x * x : ::pow(x, y);
        else return integer_power(x, y);
    }
};

struct negation {
    template <class T> static DEVICE T of(T x) {
        if constexpr (is_float<T>) return -x;
        else return subtract(T(0), x);
    }
};
struct abs {
    template <class T> static DEVICE T of(T x) {
        if constexpr (is_float<T>) return ::fabs(x);
        else return is_negative(x) ? subtract(T(0), x) : x;
    }
};
struct sign {
    template <class T> static DEVICE T of(T x) {
        return x != x ? x : T(int(x > T(0)) - int(is_negative(x)));
    }
};
struct square {
    template <class T> static DEVICE T of(T x) { return multiply(x, x); }
};
struct reciprocal {
    template <class T> static DEVICE T of(T x) {
        if constexpr (is_float<T>) return T(1) / x;
        else return abs::of(x) == T(1) ? x : T(0);
    }
};
struct floor {
    template <class T> static DEVICE T of(T x) {
        if constexpr (is_float<T>) return ::floor(x);
        else return x;
    }
};
struct ceil {
    template <class T> static DEVICE T of(T x) {
        if constexpr (is_float<T>) return ::ceil(x);
        else return x;
    }
};
struct sqrt {
    template <class T> static DEVICE T of(T x) { return ::sqrt(x); }
};
struct exp {
    template <class T> static DEVICE T of(T x) { return ::exp(x); }
};
struct log {
    template <class T> static DEVICE T of(T x) { return ::log(x); }
};
struct sin {
    template <class T> static DEVICE T of(T x) { return ::sin(x); }
};
struct cos {
    template <class T> static DEVICE T of(T x) { return ::cos(x); }
};
struct tanh {
    template <class T> static DEVICE T of(T x) { return ::tanh(x); }
};
struct sigmoid {
    template <class T> static DEVICE T of(T x) {
        T small = ::exp(-::fabs(x));  // never overflows
        return (x >= T(0) ? T(1) : small) / (T(1) + small);
    }
};
struct softrelu {
    template <class T> static DEVICE T of(T x) {
        return larger(x, T(0)) + ::log1p(::exp(-::fabs(x)));
    }
};
struct relu {
    template <class T> static DEVICE T of(T x) { return is_negative(x) ? T(0) : x; }
};
struct relu_grad {
    template <class T> static DEVICE T of(T x) { return x != x ? x : T(x > T(0)); }
};

struct lt {
    template <class A, class B> static DEVICE bool of(A x, B y) { return less(x, y); }
};
struct gt {
    template <class A, class B> static DEVICE bool of(A x, B y) { return less(y, x); }
};
struct le {
    template <class A, class B> static DEVICE bool of(A x, B y) {
        return less(x, y) || equal(x, y);
    }
};
struct ge {
    template <class A, class B> static DEVICE bool of(A x, B y) {
        return less(y, x) || equal(x, y);
    }
};
struct eq {
    template <class A, class B> static DEVICE bool of(A x, B y) { return equal(x, y); }
};
struct ne {
    template <class A, class B> static DEVICE bool of(A x, B y) { return !equal(x, y); }
};

struct where {
    template <class T> static DEVICE T of(bool test, T x, T y) { return test ? x : y; }
};
}  // namespace op
