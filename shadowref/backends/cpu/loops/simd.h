/* What Cython cannot spell: attributes, bit tricks and vector shuffles. */
#ifndef SHADOWREF_SIMD_H
#define SHADOWREF_SIMD_H
#include <stdint.h>
#include <string.h>

/* A level for __builtin_prefetch. What is fetched far ahead would crowd the L1 cache.
 */
#define SR_TO_L2 2

/* One copy of the function per instruction set, picked when the module loads.
   `flatten` compiles the inline helpers into each copy. */
#if defined(SR_ONE_COPY) /* for gcov and the sanitizers */
#define SR_HOT
#elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&              \
    __GNUC__ >= 12 && !defined(SR_NO_AVX512)
#define SR_HOT                                                                         \
    __attribute__((target_clones("default", "avx2", "arch=x86-64-v4"), flatten))
#elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 11
#define SR_HOT __attribute__((target_clones("default", "avx2"), flatten))
#elif defined(__x86_64__) && defined(__GLIBC__) && __clang_major__ >= 14
#define SR_HOT __attribute__((target_clones("default", "avx2")))
#else
#define SR_HOT __attribute__((flatten))
#endif

/* Words that may sit at any address, for moving elements without looking at them. */
typedef uint16_t sr_word16 __attribute__((aligned(1), may_alias));
typedef uint32_t sr_word32 __attribute__((aligned(1), may_alias));
typedef uint64_t sr_word64 __attribute__((aligned(1), may_alias));

static inline uint32_t sr_bits32(float x) {
    uint32_t u;
    memcpy(&u, &x, 4);
    return u;
}
static inline uint64_t sr_bits64(double x) {
    uint64_t u;
    memcpy(&u, &x, 8);
    return u;
}
static inline float sr_float(uint32_t u) {
    float x;
    memcpy(&x, &u, 4);
    return x;
}
static inline double sr_double(uint64_t u) {
    double x;
    memcpy(&x, &u, 8);
    return x;
}

/* c ? a : b as masks. A compiler will not vectorise a branch around float work. */
static inline uint32_t sr_pick(int c, uint32_t a, uint32_t b) {
    return (a & -(uint32_t)c) | (b & ~-(uint32_t)c);
}
static inline float sr_select32(int c, float a, float b) {
    return sr_float(sr_pick(c, sr_bits32(a), sr_bits32(b)));
}
static inline double sr_select64(int c, double a, double b) {
    uint64_t mask = -(uint64_t)c;
    return sr_double((sr_bits64(a) & mask) | (sr_bits64(b) & ~mask));
}

/* x, or NaN if `other` is NaN: setting every bit makes one. */
static inline float sr_taint32(float x, float other) {
    return sr_float(sr_bits32(x) | -(uint32_t)(other != other));
}
static inline double sr_taint64(double x, double other) {
    return sr_double(sr_bits64(x) | -(uint64_t)(other != other));
}

/* float16, held as its bits. */
static inline float sr_from_half(uint16_t h) {
    uint32_t sign = (uint32_t)(h & 0x8000) << 16, rest = (uint32_t)(h & 0x7fff) << 13;
    uint32_t normal = rest + (112u << 23); /* the exponent's bias grows by 112 */
    uint32_t denormal = sr_bits32((float)(h & 0x3ff) * 0x1p-24f);
    uint32_t finite = sr_pick(rest < 1u << 23, denormal, normal);
    return sr_float(sign | sr_pick(rest >= 31u << 23, rest | 0x7f800000, finite));
}
static inline uint16_t sr_to_half(float x) {
    uint32_t sign = sr_bits32(x) >> 16 & 0x8000, rest = sr_bits32(x) & 0x7fffffff;
    /* Adding 0.5 makes the hardware round at a denormal half's last place. */
    uint32_t denormal = sr_bits32(sr_float(rest) + 0.5f) - sr_bits32(0.5f);
    uint32_t normal = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    uint32_t finite = sr_pick(rest < 113u << 23, denormal, normal);
    uint32_t special = sr_pick(rest > 0x7f800000, 0x7e00, 0x7c00);
    return sign | sr_pick(rest >= 143u << 23, special, finite);
}

/* bfloat16 is the upper half of a float. */
static inline float sr_from_bfloat(uint16_t h) { return sr_float((uint32_t)h << 16); }
static inline uint32_t sr_as_bfloat(float x) {
    uint32_t bits = sr_bits32(x), nearest_even = bits + 0x7fff + (bits >> 16 & 1);
    return sr_pick(x != x, bits | 0x400000, nearest_even) & 0xffff0000;
}
static inline uint16_t sr_to_bfloat(float x) { return sr_as_bfloat(x) >> 16; }

/* A number on its way to 16 bits could land on a tie if it were rounded to the nearest
   float. These "round to odd": they truncate, and an odd last bit records "inexact". */
static inline float sr_double_to_odd(double x) {
    float near = (float)x;
    uint32_t toward_zero = sr_bits32(near) - (__builtin_fabs(near) > __builtin_fabs(x));
    return sr_float(toward_zero | (near != x));
}
static inline float sr_integer_to_odd(uint64_t n) {
    /* A double holds 53 bits, so a longer number first gives up its lowest 11. */
    uint64_t shortened = n >> 53 ? (n | ((n & 0x7ff) + 0x7ff)) & ~0x7ffull : n;
    return sr_double_to_odd((double)shortened);
}

typedef uint32_t sr_quad __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t sr_octet __attribute__((vector_size(32), aligned(1), may_alias));

/* Copies 16 or 32 bytes with one load and one store. */
static inline void sr_copy_vector(char* out, const char* src, intptr_t size) {
    if (size == 32) {
        *(sr_octet*)out = *(const sr_octet*)src;
    } else {
        *(sr_quad*)out = *(const sr_quad*)src;
    }
}

/* Copies words 0, 2, 4 and 6. The two loads overlap, so that word 7 is not read. */
static inline void sr_every_other4(char* out, const char* src) {
    sr_quad a = *(const sr_quad*)src, b = *(const sr_quad*)(src + 3 * 4);
    *(sr_quad*)out = (sr_quad){a[0], a[2], b[1], b[3]};
}

/* Transposes a 4x4 block of 32-bit words in registers. Pitches are in bytes. */
#define SR_LOW(a, b) ((sr_quad){a[0], b[0], a[1], b[1]})
#define SR_HIGH(a, b) ((sr_quad){a[2], b[2], a[3], b[3]})
static inline void
sr_transpose4(char* out, intptr_t out_pitch, const char* src, intptr_t src_pitch) {
    sr_quad a = *(const sr_quad*)src, b = *(const sr_quad*)(src + src_pitch);
    sr_quad c = *(const sr_quad*)(src + 2 * src_pitch);
    sr_quad d = *(const sr_quad*)(src + 3 * src_pitch);
    sr_quad p = SR_LOW(a, c), q = SR_LOW(b, d), r = SR_HIGH(a, c), s = SR_HIGH(b, d);
    *(sr_quad*)out = SR_LOW(p, q);
    *(sr_quad*)(out + out_pitch) = SR_HIGH(p, q);
    *(sr_quad*)(out + 2 * out_pitch) = SR_LOW(r, s);
    *(sr_quad*)(out + 3 * out_pitch) = SR_HIGH(r, s);
}
#endif
