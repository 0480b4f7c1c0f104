/* The kernels of tile.h for each element type and instruction set. */
#ifndef SHADOWREF_TILES_H
#define SHADOWREF_TILES_H
#include "product.h"
#include "simd.h"

/* How far ahead packing fetches: down the rows of its source, or along each. */
enum { SR_ROWS_AHEAD = 16, SR_BYTES_AHEAD = 256 };

/* The three uses of a panel's tile. See sr_kernels. */
enum { SR_PACKED, SR_IN_PLACE, SR_BY_COLUMN };

/* The element types, in the order of tile_types.h. SR_WORD is int32. */
enum { SR_FLOAT, SR_DOUBLE, SR_WORD, SR_LONG, SR_BFLOAT, SR_BYTE };

/* The ways to decode a code, and how far ahead codes are fetched. See decoding.h. */
enum { SR_BY_TABLE, SR_AS_INTEGERS, SR_AS_FLOATS };
enum { SR_WORDS_AHEAD = 1024 };

/* The bytes of four rows, up to which dots.h fetches the next four. */
enum { SR_LONGEST_STRIP = 1 << 15 };

#define ROWS 6

#define TARGET
#define BYTES 16
#ifdef __aarch64__
#define VECTORS 4 /* 24 of the 32 registers hold sums */
#else
#define VECTORS 2 /* 12 of the 16 */
#endif
#define SET portable
#include "tile_types.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Masks of the first few bytes of a vector, and of the first few words. */
static inline uint64_t sr_first_bytes(intptr_t count) {
    return count >= 64 ? ~(uint64_t)0 : ((uint64_t)1 << count) - 1;
}
static inline __attribute__((always_inline, target("avx2"))) __m256i
sr_first_words(int count) {
    return _mm256_cmpgt_epi32(
        _mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)
    );
}

#define TARGET __attribute__((target("avx2,fma")))
#define BYTES 32
#define VECTORS 2
#define SET avx2
#define MULTIPLY_PAIRS(a, b) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))
#include "tile_types.h"

#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq")))
#define BYTES 64
#define VECTORS 4
#define SET avx512
#define MULTIPLY_PAIRS(a, b) _mm512_madd_epi16((__m512i)(a), (__m512i)(b))
#include "tile_types.h"

#if __clang_major__ >= 17 || __GNUC__ >= 11
#define SR_HAS_NATIVE_WORDS
#include "native_words.h"
#endif
#endif
#undef ROWS

/* The best kernels that this processor runs, with vectors of at most `bytes`. */
static const sr_kernels* sr_best_kernels(int type, intptr_t bytes) {
#ifdef __x86_64__
    if (bytes >= 64 && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq")) {
#ifdef SR_HAS_NATIVE_WORDS
        if (type == SR_BFLOAT && __builtin_cpu_supports("avx512bf16"))
            return &sr_bfloat_native;
        if (type == SR_BYTE && __builtin_cpu_supports("avx512vnni"))
            return &sr_byte_native;
#endif
        return sr_kernels_avx512 + type;
    }
    if (bytes >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return sr_kernels_avx2 + type;
#endif
    return sr_kernels_portable + type;
}

static const sr_decoders* sr_best_decoders(intptr_t bytes) {
#ifdef __x86_64__
    const sr_kernels* floats = sr_best_kernels(SR_FLOAT, bytes);
    if (floats == sr_kernels_avx512) return &sr_decoders_avx512;
    if (floats == sr_kernels_avx2) return &sr_decoders_avx2;
#endif
    return &sr_decoders_portable;
}
#endif
