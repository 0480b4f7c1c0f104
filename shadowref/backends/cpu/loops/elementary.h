/* exp, erf and pow without branches or tables, so that loops over them vectorise.
   The C library's take one element per call. */
#ifndef SHADOWREF_ELEMENTARY_H
#define SHADOWREF_ELEMENTARY_H
#include "simd.h"

/* exp(x) = 2**k * exp(r), with k the nearest integer to x / ln 2 and |r| < 0.35, where
   a short polynomial is enough. This gives exp(r), within 1 ulp, and sets k. */
static inline float sr_exp_reduced(float x, uint32_t* power) {
    /* At 1.5 * 2**23 floats are one apart, so adding it rounds to an integer. */
    float shifted = x * 1.44269504f + 0x1.8p23f, k = shifted - 0x1.8p23f;
    /* ln 2 in two parts: the first is short, so that k times it is exact. */
    float r = (x - k * 0.693359375f) + k * 2.12194440e-4f, r2 = r * r;
    /* Taylor's 1/2, 1/6, ..., nudged to make the greatest error least. */
    float tail = (0.499999934f + r * 0.166665205f) +
                 r2 * ((0.0416683899f + r * 0.00836873567f) + r2 * 0.00138145599f);
    *power = sr_bits32(shifted) - sr_bits32(0x1.8p23f);
    return 1.0f + (r + r2 * tail);
}

static inline float sr_exp32(float x) {
    uint32_t k;
    x = sr_select32(x < -104.0f, -104.0f, sr_select32(x > 89.0f, 89.0f, x));
    float near_one = sr_exp_reduced(x, &k);
    /* 2**k in two factors, so that the result can be denormal or infinite. */
    uint32_t biased = k + 254, half = biased / 2;
    return near_one * sr_float(half << 23) * sr_float((biased - half) << 23);
}

/* The same bits in two thirds of the time, where the result is a normal float. */
static inline float sr_moderate_exp32(float x) {
    uint32_t k;
    float near_one = sr_exp_reduced(x, &k);
    return near_one * sr_float((k + 127) << 23);
}

static inline int sr_all_below(const float* x, intptr_t n, float limit) {
    uint32_t largest = 0; /* as bits, in which NaN is larger than anything */
    for (intptr_t i = 0; i < n; i++) {
        uint32_t size = sr_bits32(x[i]) & 0x7fffffff;
        largest = size > largest ? size : largest;
    }
    return largest < sr_bits32(limit);
}

static inline double sr_exp64(double x) {
    x = sr_select64(x < -746.0, -746.0, sr_select64(x > 710.0, 710.0, x));
    double shifted = x * 1.4426950408889634 + 0x1.8p52, k = shifted - 0x1.8p52;
    double r = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33;
    double r2 = r * r, r4 = r2 * r2;
    double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    double middle =
        (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    double high = (1.0 / 3628800 + r * (1.0 / 39916800)) +
                  r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
    double tail = low + r4 * (middle + r4 * high);
    uint64_t biased = sr_bits64(shifted) - sr_bits64(0x1.8p52) + 2046,
             half = biased / 2;
    return (1.0 + (r + r2 * tail)) * sr_double(half << 52) *
           sr_double((biased - half) << 52);
}

/* The area under the normal curve beyond x >= 0, over exp(-x * x / 2). That ratio is
   close to a multiple of t. A polynomial, fitted for the least greatest error, does the
   rest. */
static inline float sr_tail_ratio32(float x) {
    float t = 1.0f / (1.0f + 0.3125f * x), t2 = t * t;
    float low =
        (0.124633114f + t * 0.125453619f) + t2 * (0.105385725f + t * 0.123489305f);
    float high = (-0.0498827347f + t * 0.209858344f) +
                 t2 * ((-0.199597624f + t * 0.0675277036f) + t2 * -0.00686740496f);
    return t * (low + t2 * t2 * high);
}

/* erf is 1 less two tails. Near 0 that would cancel, so a polynomial takes over. */
static inline float sr_erf32(float x) {
    float size = __builtin_fabsf(x), s = x * x, s2 = s * s;
    float far = 1.0f - 2.0f * sr_tail_ratio32(size * 1.41421356f) * sr_exp32(-s);
    float series =
        (0.128379166f + s * -0.376126258f) + s2 * (0.112835851f + s * -0.026853811f) +
        s2 * s2 * ((0.0051883256f + s * -0.000801017329f) + s2 * 7.85378759e-5f);
    return __builtin_copysignf(sr_select32(size < 1.0f, size + size * series, far), x);
}

/* x**y = 2**(y * log2 x) for a positive, finite x and a finite y. The product
   magnifies the logarithm's error, so the work is done in double. Within 1 ulp. */
static inline float sr_positive_pow32(float x, float y) {
    /* x = 2**e * m with m in [0.707, 1.414), and ln m = 2 atanh((m - 1) / (m + 1)). */
    uint64_t bits = sr_bits64(x);
    uint64_t biased = (bits + (sr_bits64(1.0) - sr_bits64(0.7071067811865476))) >> 52;
    double e = sr_double(biased | sr_bits64(0x1p52)) - (0x1p52 + 1023);
    double m = sr_double(bits - ((biased - 1023) << 52));
    double s = (m - 1) / (m + 1), s2 = s * s, s4 = s2 * s2;
    double series = (1 + s2 * (1.0 / 3)) + s4 * (1.0 / 5 + s2 * (1.0 / 7)) +
                    s4 * s4 * (1.0 / 9 + s2 * (1.0 / 11));
    double t = y * (e + s * series * 2.8853900817779268);
    t = sr_select64(t < -200.0, -200.0, sr_select64(t > 200.0, 200.0, t));
    double shifted = t + 0x1.8p52, r = (t - (shifted - 0x1.8p52)) * 0.6931471805599453;
    double r2 = r * r;
    double power =
        (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6)) +
        r2 * r2 * ((1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040)));
    return (float)(power * sr_double((sr_bits64(shifted) + 1023) << 52));
}

#endif
