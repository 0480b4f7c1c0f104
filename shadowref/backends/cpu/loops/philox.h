/* Philox4x32-10, of which only the first word is kept. expr/maps/random has the rounds
   in plain Python. */
#include "simd.h"

#define NAME sr_philox_portable
#define TARGET
#define BYTES 16
#define TIMES(a, b) (((a) & 0xffffffff) * (b))
#include "philox_rounds.h"

#ifdef __x86_64__
#include <immintrin.h>

#define NAME sr_philox_avx2
#define TARGET __attribute__((target("avx2")))
#define BYTES 32
#define TIMES(a, b) _mm256_mul_epu32((__m256i)(a), (__m256i)(b))
#include "philox_rounds.h"

#define NAME sr_philox_avx512
#define TARGET __attribute__((target("avx512f")))
#define BYTES 64
#define TIMES(a, b) _mm512_mul_epu32((__m512i)(a), (__m512i)(b))
#include "philox_rounds.h"
#endif

static void sr_philox(uint32_t* out, uint64_t first, intptr_t count, uint64_t key) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return sr_philox_avx512(out, first, count, key);
    if (__builtin_cpu_supports("avx2")) return sr_philox_avx2(out, first, count, key);
#endif
    sr_philox_portable(out, first, count, key);
}
