// What every kernel starts with. `Index` and its unsigned twin `Count` are declared
// just before this: 32 bits wide if every number fits, and otherwise 64.
//
// A *plan* is a struct with a type `Value` and a method `eval(i)`, which gives element
// i in row-major order. Plans hold their operands' plans by value, so the compiler
// inlines a whole tree into one thread's code. A *kernel* is a struct with `run()`.

#define DEVICE __device__ __forceinline__

constexpr int BLOCK = 256, WARP = 32;

DEVICE Count first_thread() { return Count(blockIdx.x) * BLOCK + threadIdx.x; }
DEVICE Count all_threads() { return Count(gridDim.x) * BLOCK; }

template <class T> DEVICE T least(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE T most(T a, T b) { return a > b ? a : b; }
DEVICE Index clamped(Index i, Index end) { return least(most<Index>(i, 0), end); }

// Whether 0 <= i < end. As unsigned, a negative number is too large, so one test does.
DEVICE bool within(Index i, Index end) { return Count(i) < Count(end); }

// Calls visit(0) to visit(N - 1) in straight-line code. Registers cannot be indexed at
// run time, so every loop over an array that is kept in them must be unrolled.
template <int N, class Visit> DEVICE void unrolled(Visit visit) {
#pragma unroll
    for (int n = 0; n < N; ++n) visit(n);
}

struct Span {
    Index first, end;
};

// Dividing by a run-time number takes some twenty instructions. Multiplying by its
// scaled reciprocal, which the host works out, takes three.
struct Divisor {
    Index value;
    Count magic, shift;

    struct Split {
        Index quotient, remainder;
    };

    DEVICE Index into(Index n) const {
        Count high = sizeof(Count) == 4 ? __umulhi(n, magic) : __umul64hi(n, magic);
        return (high + Count(n)) >> shift;
    }
    DEVICE Split split(Index n) const {
        Index quotient = into(n);
        return {quotient, n - quotient * value};
    }
};

// Element types

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <bool first, class A, class B> struct Either {
    using Type = A;
};
template <class A, class B> struct Either<false, A, B> {
    using Type = B;
};

struct __half;  // defined by cuda_fp16.h, which is included only when it is needed

// The upper half of a float.
struct Bfloat16 {
    unsigned short bits;

    Bfloat16() = default;
    DEVICE explicit Bfloat16(float x) {
        unsigned all = __float_as_uint(x),
                 nearest_even = all + 0x7fff + (all >> 16 & 1);
        bits = (x == x ? nearest_even : all | 0x400000) >> 16;
    }
    DEVICE explicit operator float() const {
        return __int_as_float(unsigned(bits) << 16);
    }
};

template <class T> constexpr bool is_narrow = same<T, __half> || same<T, Bfloat16>;
template <class T>
constexpr bool is_float = same<T, float> || same<T, double> || is_narrow<T>;

// The formats of codes.cu name a `Working` type. They are only moved and cast.
template <class T, class = void> constexpr bool is_code = false;
template <class T>
constexpr bool is_code<T, decltype(void(typename T::Working()))> = true;

// The type that arithmetic on T is done in.
template <class T> using Wide = typename Either<is_narrow<T>, float, T>::Type;

// The same, but integers become unsigned, because signed overflow is undefined.
template <class T>
using Wrapping = typename Either<
    is_float<T>, Wide<T>,
    typename Either<sizeof(T) == 8, unsigned long long, unsigned>::Type>::Type;

template <class T> DEVICE T highest() {
    if constexpr (is_float<T>) return T(__int_as_float(0x7f800000));
    else if constexpr (same<T, bool>) return true;
    else return T(~0ull >> (64 - 8 * sizeof(T) + (T(-1) < T(1))));
}

template <class T> DEVICE T lowest() {
    if constexpr (is_float<T>) return -highest<T>();
    else if constexpr (same<T, bool>) return false;
    else return T(~highest<T>());
}

// A number on its way to 16 bits could land on a tie if it were rounded to the nearest
// float. This "rounds to odd": it truncates, and an odd last bit records "inexact".
template <class T> DEVICE float round_to_odd(T x) {
    if constexpr (same<T, float> || sizeof(T) < 4) return float(x);
    else if constexpr (sizeof(T) == 8 && !is_float<T>) {
        // A double holds 53 bits, so a longer number first gives up its lowest 11.
        bool is_long = ::fabs(double(x)) >= 0x1p53;
        return round_to_odd(
            double(is_long ? (x | ((x & 0x7ff) + 0x7ff)) & ~T(0x7ff) : x)
        );
    } else {
        float near = float(x);
        bool is_beyond = ::fabs(double(near)) > ::fabs(double(x));
        return __int_as_float(
            (__float_as_uint(near) - is_beyond) | (near != double(x))
        );
    }
}

// Converts as `tcast` defines it.
template <class To, class From> DEVICE To cast(From x) {
    if constexpr (same<To, From>) return x;
    else if constexpr (is_code<From>) return cast<To>(x.value());
    else if constexpr (is_code<To>) return To::of(x);
    else if constexpr (is_narrow<From>) return cast<To>(float(x));
    else if constexpr (same<To, Bfloat16>) return To(round_to_odd(x));
    else if constexpr (same<To, __half>) {
        return To(typename Either<same<From, double>, double, float>::Type(x));
    } else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) {
        if (x >= From(highest<To>())) return highest<To>();
        return x > From(lowest<To>()) ? To(x) : x == x ? lowest<To>() : To(0);
    } else return To(x);
}

// CUDA's own max and min drop NaN.
template <class T> DEVICE T larger(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T smaller(T a, T b) { return a < b || a != a ? a : b; }

template <class T> DEVICE T add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> DEVICE T subtract(T a, T b) {
    return T(Wrapping<T>(a) - Wrapping<T>(b));
}
template <class T> DEVICE T multiply(T a, T b) {
    if constexpr (same<T, bool>) return a && b;
    else return T(Wrapping<T>(a) * Wrapping<T>(b));
}

// Kernels are compiled without FMA contraction, so a product asks for it by name.
template <class T> DEVICE T multiply_add(T a, T b, T c) {
    if constexpr (same<T, float>) return fmaf(a, b, c);
    else if constexpr (same<T, double>) return fma(a, b, c);
    else return add(multiply(a, b), c);
}

// Reducers

template <class T> struct Sum {
    using Value = T;
    static DEVICE T identity() { return T(0); }
    static DEVICE T combine(T a, T b) { return add(a, b); }
};

template <class T> struct Maximum {
    using Value = T;
    static DEVICE T identity() { return lowest<T>(); }
    static DEVICE T combine(T a, T b) { return larger(a, b); }
};

template <class T> struct Minimum {
    using Value = T;
    static DEVICE T identity() { return highest<T>(); }
    static DEVICE T combine(T a, T b) { return smaller(a, b); }
};

// Packs: N neighbours, from an index that N divides. Memory moves them in one access.

template <class T, int N> struct alignas(sizeof(T) * N) Pack {
    T item[N];
};

template <int N, class Plan>
DEVICE Pack<typename Plan::Value, N> one_by_one(const Plan& plan, Index i) {
    Pack<typename Plan::Value, N> pack;
#pragma unroll
    for (int k = 0; k < N; ++k) pack.item[k] = plan.eval(i + k);
    return pack;
}

// The first overload wins, but exists only for plans that have a `pack` method.
template <int N, class Plan>
DEVICE auto pack_of(const Plan& plan, Index i, int)
    -> decltype(plan.template pack<N>(i)) {
    return plan.template pack<N>(i);
}
template <int N, class Plan> DEVICE auto pack_of(const Plan& plan, Index i, long) {
    return one_by_one<N>(plan, i);
}

template <int N, class Plan>
DEVICE Pack<typename Plan::Value, N> load(const Plan& plan, Index i) {
    if constexpr (N == 1) return one_by_one<1>(plan, i);
    else return pack_of<N>(plan, i, 0);
}

// The plan of elements that are all equal.
template <class T> struct Uniform {
    using Value = T;
    T value;

    DEVICE T eval(Index) const { return value; }
};

// The plan of elements that lie in order in memory.
template <class T> struct Dense {
    using Value = T;
    T* data;

    DEVICE T eval(Index i) const { return data[i]; }
    DEVICE void put(Index i, T value) const { data[i] = value; }

    template <int N> DEVICE bool aligned() const {
        return (unsigned long long)data % sizeof(Pack<T, N>) == 0;
    }
    template <int N> DEVICE Pack<T, N> pack(Index i) const {
        if (!aligned<N>()) return one_by_one<N>(*this, i);
        return *reinterpret_cast<const Pack<T, N>*>(data + i);
    }
    template <int N> DEVICE void put_pack(Index i, Pack<T, N> pack) const {
        if (aligned<N>()) {
            *reinterpret_cast<Pack<T, N>*>(data + i) = pack;
            return;
        }
#pragma unroll
        for (int k = 0; k < N; ++k) data[i + k] = pack.item[k];
    }
};
