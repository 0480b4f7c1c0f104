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
#define SR_PORTABLE(name) (is_double ? sr_##name##_double : sr_##name##_float)
#ifdef __x86_64__
#define SR_FOR(name, set)                                                              \
    (is_double ? sr_##name##_double_##set : sr_##name##_float_##set)
#define SR_HAS __builtin_cpu_supports
#define SR_BEST(name)                                                                  \
    (bytes >= 64 && SR_HAS("avx512f")                 ? SR_FOR(name, avx512)           \
     : bytes >= 32 && SR_HAS("avx2") && SR_HAS("fma") ? SR_FOR(name, avx2)             \
                                                      : SR_PORTABLE(name))
#else
#define SR_BEST SR_PORTABLE
#endif

static sr_multiply sr_float_kernel(int is_double, intptr_t bytes) {
    return SR_BEST(multiply);
}

static sr_multiply_dots sr_dots_kernel(int is_double, intptr_t bytes) {
    return SR_BEST(dots);
}
#endif
