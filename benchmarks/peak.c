/* As many float32 multiply-adds as one core can do: no loads, and no waiting. */
#if defined(__AVX512F__)
enum { BYTES = 64, SUMS = 24 };
#elif defined(__AVX__)
enum { BYTES = 32, SUMS = 12 };
#elif defined(__aarch64__)
enum { BYTES = 16, SUMS = 24 };
#else
enum { BYTES = 16, SUMS = 12 };
#endif

typedef float vector __attribute__((vector_size(BYTES)));

/* Returns the operations that it has done. Writing `result` keeps them from being dropped. */
double multiply_add(long rounds, float factor, float* result) {
    const vector factors = factor - (vector){0};
    vector sums[SUMS];
    for (int i = 0; i < SUMS; i++) sums[i] = factors + (float)i;
    for (long round = 0; round < rounds; round++)
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factors + factors;
    for (int i = 1; i < SUMS; i++) sums[0] += sums[i];
    for (unsigned i = 0; i < BYTES / sizeof(float); i++) *result += sums[0][i];
    return 2.0 * rounds * SUMS * (BYTES / sizeof(float));
}
