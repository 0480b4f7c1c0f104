/* Philox4x32-10, of which only the first word is kept. expr/maps/random has the rounds
   in plain Python. */
#include "simd.h"

/* Each word lies in the lower half of a lane of 64 bits, where one instruction gives
   its whole product. What is in the upper half never matters. */
#define SR_PHILOX(name, target, bytes, multiply)                                       \
    static target void name(                                                           \
        uint32_t* out, uint64_t first, intptr_t count, uint64_t key                    \
    ) {                                                                                \
        typedef uint64_t lanes __attribute__((vector_size(bytes)));                    \
        enum { LANES = bytes / 8, VECTORS = bytes / 16 }; /* whose rounds overlap */   \
        const lanes zero = {0};                                                        \
        lanes ramp;                                                                    \
        for (int i = 0; i < LANES; i++) ramp[i] = first + i;                           \
        for (intptr_t done = 0; done < count; done += LANES * VECTORS) {               \
            uint32_t words[LANES * VECTORS];                                           \
            _Pragma("GCC unroll 4") for (int v = 0; v < VECTORS; v++) {                \
                lanes a = ramp + (done + v * LANES), b = a >> 32, c = zero, d = zero;  \
                _Pragma("GCC unroll 10") for (uint64_t round = 0; round < 10;          \
                                              round++) {                               \
                    const lanes by_a = (lanes)multiply(a, zero + 0xD2511F53);          \
                    const lanes by_c = (lanes)multiply(c, zero + 0xCD9E8D57);          \
                    a = by_c >> 32 ^ b ^ (key + round * 0x9E3779B9), b = by_c;         \
                    c = by_a >> 32 ^ d ^ ((key >> 32) + round * 0xBB67AE85), d = by_a; \
                }                                                                      \
                for (int i = 0; i < LANES; i++) words[v * LANES + i] = a[i];           \
            }                                                                          \
            if (count - done >= LANES * VECTORS)                                       \
                memcpy(out + done, words, sizeof words);                               \
            else memcpy(out + done, words, 4 * (count - done));                        \
        }                                                                              \
    }

#define SR_TIMES(a, b) (((a) & 0xffffffff) * (b))
SR_PHILOX(sr_philox_portable, , 16, SR_TIMES)

#ifdef __x86_64__
#include <immintrin.h>
#define SR_TIMES_256(a, b) _mm256_mul_epu32((__m256i)(a), (__m256i)(b))
#define SR_TIMES_512(a, b) _mm512_mul_epu32((__m512i)(a), (__m512i)(b))
SR_PHILOX(sr_philox_avx2, __attribute__((target("avx2"))), 32, SR_TIMES_256)
SR_PHILOX(sr_philox_avx512, __attribute__((target("avx512f"))), 64, SR_TIMES_512)
#endif

static void sr_philox(uint32_t* out, uint64_t first, intptr_t count, uint64_t key) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return sr_philox_avx512(out, first, count, key);
    if (__builtin_cpu_supports("avx2")) return sr_philox_avx2(out, first, count, key);
#endif
    sr_philox_portable(out, first, count, key);
}
