// A real operand is a number whose imaginary part is never looked at.
template <class T> struct RealAndImaginary {
    T re, im;
};

template <class T>
DEVICE RealAndImaginary<T> quotient(RealAndImaginary<T> x, RealAndImaginary<T> y) {
    // Scaling the divisor to about 1 keeps its square from overflowing or vanishing.
    T scale = larger(fabs(y.re), fabs(y.im)), c = y.re / scale, d = y.im / scale;
    T norm = c * c + d * d;
    return {(x.re * c + x.im * d) / norm / scale, (x.im * c - x.re * d) / norm / scale};
}

namespace formula {
enum Name {
    complex_mul_cc,
    complex_mul_cr,
    complex_mul_rc,
    complex_div_cc,
    complex_div_cr,
    complex_div_rc,
    conj,
    complex_exchange,
    complex_pad_imag,
    complex_toreal,
    complex_abs_square,
    complex_sum_real_imag
};

template <Name F, class T>
DEVICE RealAndImaginary<T> of(RealAndImaginary<T> x, RealAndImaginary<T> y) {
    if constexpr (F == complex_mul_cc)
        return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
    else if constexpr (F == complex_mul_cr) return {x.re * y.re, x.im * y.re};
    else if constexpr (F == complex_mul_rc) return {x.re * y.re, x.re * y.im};
    else if constexpr (F == complex_div_cr) return {x.re / y.re, x.im / y.re};
    else if constexpr (F == complex_div_cc || F == complex_div_rc)
        return quotient(x, y);
    else if constexpr (F == conj) return {x.re, -x.im};
    else if constexpr (F == complex_exchange) return {x.im, x.re};
    else if constexpr (F == complex_abs_square) return {x.re * x.re + x.im * x.im, 0};
    else if constexpr (F == complex_sum_real_imag) return {x.re + x.im, 0};
    else return {x.re, 0};  // padding and dropping differ only in their lengths
}
}  // namespace formula

// An operand seen as numbers of PARTS elements each.
template <class Src, int PARTS> struct Numbers {
    using T = Wrapping<typename Src::Value>;
    Src src;

    DEVICE RealAndImaginary<T> number(Index n) const {
        return {
            cast<T>(src.eval(n * PARTS)),
            PARTS == 2 ? cast<T>(src.eval(n * 2 + 1)) : T(0)
        };
    }
};

// A formula of one operand ignores the second.
template <formula::Name F, class Out, int PARTS, class Lhs, class Rhs>
struct ComplexMap {
    using Value = Out;
    Lhs lhs;
    Rhs rhs;

    DEVICE Out eval(Index i) const {
        auto result = formula::of<F>(lhs.number(i / PARTS), rhs.number(i / PARTS));
        return cast<Out>(i % PARTS ? result.im : result.re);
    }
};
