/* The product of tile.h for each element type and instruction set. */
#ifndef SHADOWREF_TILES_H
#define SHADOWREF_TILES_H
#include "product.h"

#define TARGET
#define BYTES 16
#define ROWS 4 /* 12 of the 16 registers hold sums */
#define T float
#define NAMED(name) sr_##name##_float
#include "tile.h"
#define T double
#define NAMED(name) sr_##name##_double
#include "tile.h"
#define T uint64_t
#define NAMED(name) sr_##name##_integer
#include "tile.h"
#undef TARGET
#undef BYTES

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#define BYTES 32
#define T float
#define NAMED(name) sr_##name##_float_avx2
#include "tile.h"
#define T double
#define NAMED(name) sr_##name##_double_avx2
#include "tile.h"
#undef TARGET
#undef BYTES
#undef ROWS

#define TARGET __attribute__((target("avx512f")))
#define BYTES 64
#define ROWS 8 /* 24 of the 32 */
#define T float
#define NAMED(name) sr_##name##_float_avx512
#include "tile.h"
#define T double
#define NAMED(name) sr_##name##_double_avx512
#include "tile.h"
#undef TARGET
#undef BYTES
#endif
#undef ROWS

/* The best kernel that this processor runs, with vectors of at most `bytes`. */
static sr_multiply sr_float_kernel(int is_double, intptr_t bytes) {
#ifdef __x86_64__
    if (bytes >= 64 && __builtin_cpu_supports("avx512f"))
        return is_double ? sr_multiply_double_avx512 : sr_multiply_float_avx512;
    if (bytes >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return is_double ? sr_multiply_double_avx2 : sr_multiply_float_avx2;
#endif
    return is_double ? sr_multiply_double : sr_multiply_float;
}
#endif
