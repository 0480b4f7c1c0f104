// The formats of 8 and 4 bits. A module has this only if it names one of them.

// What a format does with a number that is too large for it.
enum class Ends { INFINITY_AND_NAN, NAN_ONLY, NAN_FOR_MINUS_ZERO, SATURATING };

// Reads the bit itself, since a GPU's conversions may drop the sign of a NaN.
template <class T> DEVICE bool has_sign(T x) {
    if constexpr (!is_float<T>) return x < T(0);
    unsigned char bytes[sizeof(T)];
    __builtin_memcpy(bytes, &x, sizeof(T));
    return bytes[sizeof(T) - 1] >> 7;
}

// A float32 with fewer bits in each field.
template <int EXPONENT_BITS, int FRACTION_BITS, int BIAS, Ends ENDS> struct SmallFloat {
    using Working = float;
    static constexpr int DROPPED = 23 - FRACTION_BITS;
    static constexpr unsigned SIGN = 1u << (EXPONENT_BITS + FRACTION_BITS);
    static constexpr unsigned REBIAS = (127u - BIAS) << 23,
                              NORMAL = REBIAS + (1u << 23);
    static constexpr unsigned LARGEST =
        SIGN - 1 - (ENDS == Ends::INFINITY_AND_NAN ? 4 : ENDS == Ends::NAN_ONLY);
    unsigned char bits;

    static DEVICE unsigned rounded(float size) {
        // Beside `magic` a float's last bit is worth the smallest code.
        float magic = __int_as_float(NORMAL + (DROPPED << 23));
        unsigned all = __float_as_uint(size), below_half = (1u << (DROPPED - 1)) - 1;
        if (all < NORMAL) return __float_as_uint(size + magic) - __float_as_uint(magic);
        return (all - REBIAS + below_half + (all >> DROPPED & 1)) >> DROPPED;
    }

    template <class From> static DEVICE SmallFloat of(From from) {
        float x = round_to_odd(cast<double>(from));
        unsigned sign = has_sign(from) ? SIGN : 0;
        unsigned code = rounded(__int_as_float(__float_as_uint(x) & 0x7fffffff));
        if constexpr (ENDS == Ends::NAN_FOR_MINUS_ZERO)
            code = code > LARGEST ? SIGN : code ? code | sign : 0;
        else if constexpr (ENDS == Ends::SATURATING)
            code = x == x ? least(code, LARGEST) | sign : sign ^ SIGN;
        else if (x != x && ENDS == Ends::INFINITY_AND_NAN) code = 0x7e | sign;
        else code = least(code, LARGEST + 1) | sign;
        return {(unsigned char)code};
    }

    DEVICE float value() const {
        unsigned size = bits & (SIGN - 1);
        float x = __int_as_float((size << DROPPED) + REBIAS);
        if (size >> FRACTION_BITS == 0) x = 2 * x - __int_as_float(NORMAL);
        if (size > LARGEST) x = __int_as_float(__float_as_uint(x) | 0x7f800000);
        if (ENDS == Ends::NAN_FOR_MINUS_ZERO && bits == SIGN)
            x = __int_as_float(0x7fc00000);
        return bits >= SIGN ? -x : x;
    }
};

using Float8E4M3 = SmallFloat<4, 3, 7, Ends::NAN_ONLY>;
using Float8E5M2 = SmallFloat<5, 2, 15, Ends::INFINITY_AND_NAN>;
using Float8E4M3Uz = SmallFloat<4, 3, 8, Ends::NAN_FOR_MINUS_ZERO>;
using Float8E5M2Uz = SmallFloat<5, 2, 16, Ends::NAN_FOR_MINUS_ZERO>;
using Float4E2M1 = SmallFloat<2, 1, 1, Ends::SATURATING>;

// Only a float32's exponent. The lowest code, 2**-127, is a subnormal float32.
struct Float8E8M0 {
    using Working = float;
    static constexpr unsigned HALF = 1u << 22, NOT_A_NUMBER = 0xff;
    unsigned char bits;

    template <class From> static DEVICE Float8E8M0 of(From from) {
        unsigned all = __float_as_uint(round_to_odd(cast<double>(from)));
        unsigned code = all < HALF + HALF / 2 ? 0 : (all + HALF) >> 23;
        return {(unsigned char)(all == 0 || all >= 0x7f800000 ? NOT_A_NUMBER : code)};
    }
    DEVICE float value() const {
        bool is_an_end = bits == 0 || bits == NOT_A_NUMBER;
        return __int_as_float(unsigned(bits) << 23 | (is_an_end ? HALF : 0));
    }
};

template <class Byte, int LOWEST> struct SmallInteger {
    using Working = Byte;
    unsigned char bits;

    // An integer wraps around, and a float saturates.
    template <class From> static DEVICE SmallInteger of(From from) {
        int whole = cast<Byte>(from);
        if (is_float<From>) whole = least(most(whole, LOWEST), LOWEST + 15);
        return {(unsigned char)(whole & 15)};
    }
    DEVICE Byte value() const { return ((bits & 15) ^ -LOWEST) + LOWEST; }
};

using Int4 = SmallInteger<signed char, -8>;
using Uint4 = SmallInteger<unsigned char, 0>;
