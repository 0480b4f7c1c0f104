/* Most x86 processors convert float16 eight at a time, with the F16C instructions.
   These return how many elements they converted, which elsewhere is none. */
#ifndef SHADOWREF_F16C_H
#define SHADOWREF_F16C_H
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#define SR_F16C __attribute__((target("avx,f16c"), noinline)) static intptr_t
SR_F16C sr_f16c_widen(float* out, const uint16_t* src, intptr_t n) {
    for (intptr_t i = 0; i + 8 <= n; i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((void*)(src + i))));
    return n & ~7;
}
SR_F16C sr_f16c_narrow(uint16_t* out, const float* src, intptr_t n) {
    for (intptr_t i = 0; i + 8 <= n; i += 8)
        _mm_storeu_si128(
            (void*)(out + i), _mm256_cvtps_ph(_mm256_loadu_ps(src + i), 0)
        );
    return n & ~7;
}
/* Every processor with AVX2 has them, and every compiler can ask about that. */
#define sr_widen_halves(...)                                                           \
    (__builtin_cpu_supports("avx2") ? sr_f16c_widen(__VA_ARGS__) : 0)
#define sr_narrow_halves(...)                                                          \
    (__builtin_cpu_supports("avx2") ? sr_f16c_narrow(__VA_ARGS__) : 0)
#else
#define sr_widen_halves(...) 0
#define sr_narrow_halves(...) 0
#endif

#endif
