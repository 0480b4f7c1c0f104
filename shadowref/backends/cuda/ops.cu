// The element-wise operations. Each gets its operands in the type that it works in.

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

// Python's: the quotient rounds down, and the remainder has the divisor's sign.
template <class T> struct Divided {
    T quotient, remainder;
};

template <class T> DEVICE Divided<T> divide_integers(T x, T y) {
    if (y == T(0)) return {0, 0};
    if (is_negative(y) && y == T(-1)) return {subtract(T(0), x), 0};  // may overflow
    T quotient = x / y, remainder = x % y;
    bool rounded_up = remainder && is_negative(remainder) != is_negative(y);
    return {T(quotient - rounded_up), T(rounded_up ? remainder + y : remainder)};
}

// floor(x / y) would be one too high where x / y rounds up to a whole number.
template <class T> DEVICE Divided<T> divide_floats(T x, T y) {
    T remainder = ::fmod(x, y), quotient = (x - remainder) / y;
    if (y == T(0)) return {x / y, remainder};
    if (remainder == T(0)) remainder = ::copysign(T(0), y);
    else if ((remainder < T(0)) != (y < T(0))) remainder += y, quotient -= T(1);
    if (quotient == T(0)) return {::copysign(T(0), x / y), remainder};
    T whole = ::floor(quotient);  // the quotient is whole, but for its rounding
    return {quotient - whole > T(0.5) ? whole + T(1) : whole, remainder};
}

template <class T> DEVICE Divided<T> divide(T x, T y) {
    if constexpr (is_float<T>) return divide_floats(x, y);
    else return divide_integers(x, y);
}

// x * gate, but a closed gate gives -0.0 even at -inf.
template <class T> DEVICE T gated(T x, T gate) {
    return (gate == T(0) ? T(-1) : x) * gate;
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
struct floor_divide {
    template <class T> static DEVICE T of(T x, T y) { return divide(x, y).quotient; }
};
struct remainder {
    template <class T> static DEVICE T of(T x, T y) { return divide(x, y).remainder; }
};
struct maximum {
    template <class T> static DEVICE T of(T x, T y) { return larger(x, y); }
};
struct minimum {
    template <class T> static DEVICE T of(T x, T y) { return smaller(x, y); }
};
struct power {
    template <class T> static DEVICE T of(T x, T y) {
        if constexpr (is_float<T>) {
            // The exponent is a run-time value, and pow takes eighty instructions.
            if (y == T(2)) return x * x;
            if (y == T(3)) return x * x * x;
            return y == T(0.5) && x > T(0) ? ::sqrt(x) : ::pow(x, y);
        } else return integer_power(x, y);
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
struct trunc {
    template <class T> static DEVICE T of(T x) {
        if constexpr (is_float<T>) return ::trunc(x);
        else return x;
    }
};
struct copysign {
    template <class T> static DEVICE T of(T x, T y) { return ::copysign(x, y); }
};
struct round {
    template <class T> static DEVICE T of(T x) {
        if constexpr (is_float<T>) return ::rint(x);
        else return x;
    }
};
struct sqrt {
    template <class T> static DEVICE T of(T x) { return ::sqrt(x); }
};
struct rsqrt {
    template <class T> static DEVICE T of(T x) { return T(1) / ::sqrt(x); }
};
struct exp {
    template <class T> static DEVICE T of(T x) { return ::exp(x); }
};
struct log {
    template <class T> static DEVICE T of(T x) { return ::log(x); }
};
struct exp2 {
    template <class T> static DEVICE T of(T x) { return ::exp2(x); }
};
struct log2 {
    template <class T> static DEVICE T of(T x) { return ::log2(x); }
};
struct log1p {
    template <class T> static DEVICE T of(T x) { return ::log1p(x); }
};
struct expm1 {
    template <class T> static DEVICE T of(T x) { return ::expm1(x); }
};
struct erf {
    template <class T> static DEVICE T of(T x) { return ::erf(x); }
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
struct silu {
    template <class T> static DEVICE T of(T x) { return gated(x, sigmoid::of(x)); }
};
struct gelu {
    // x / 2 * erfc(t), at t = -x / sqrt(2). For a large t, erfc falls by 2 t of itself
    // for each unit, which magnifies the rounding of t. So what that lost is put back.
    template <class T> static DEVICE T of(T x) {
        constexpr double root_half = 0.7071067811865476, its_error = 4.8336466567e-17;
        T high = root_half, low = root_half - high - its_error;
        T t = -x * high, lost = multiply_add(-x, high, -t) - x * low;
        T correction = t > T(1) ? T(1) - T(2) * t * lost : T(1);
        return gated(x * T(0.5) * correction, ::erfc(t));
    }
};
struct gelu_tanh {
    template <class T> static DEVICE T of(T x) {
        // (1 + tanh u) / 2 is sigmoid(2 u), so these are twice the usual constants.
        T linear = 1.5957691216057308, cubic = 0.07135481627260025;
        return gated(x, sigmoid::of(x * (linear + cubic * x * x)));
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

struct isnan {
    template <class T> static DEVICE bool of(T x) { return x != x; }
};
struct isinf {
    template <class T> static DEVICE bool of(T x) {
        return is_float<T> && abs::of(x) == highest<T>();
    }
};
struct isfinite {
    template <class T> static DEVICE bool of(T x) {
        return !isnan::of(x) && !isinf::of(x);
    }
};

struct bitwise_and {
    template <class T> static DEVICE T of(T x, T y) { return x & y; }
};
struct bitwise_or {
    template <class T> static DEVICE T of(T x, T y) { return x | y; }
};
struct bitwise_xor {
    template <class T> static DEVICE T of(T x, T y) { return x ^ y; }
};
// As in NumPy, a count that is too large, or negative, shifts every bit out.
template <class T> DEVICE bool shifts_all_out(T count) {
    return is_negative(count) || count >= T(8 * sizeof(T));
}
struct left_shift {
    template <class T> static DEVICE T of(T x, T y) {
        return shifts_all_out(y) ? T(0) : T(Wrapping<T>(x) << y);
    }
};
struct right_shift {
    template <class T> static DEVICE T of(T x, T y) {
        return shifts_all_out(y) ? T(-int(is_negative(x))) : T(x >> y);
    }
};
struct invert {
    template <class T> static DEVICE T of(T x) {
        if constexpr (same<T, bool>) return !x;
        else return ~x;
    }
};

struct where {
    template <class T> static DEVICE T of(bool test, T x, T y) { return test ? x : y; }
};
}  // namespace op
