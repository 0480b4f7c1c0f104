/* The kernels of tile.h for each element type and instruction set. */
#ifndef SHADOWREF_TILES_H
#define SHADOWREF_TILES_H
#include "product.h"
#include "simd.h"

/* How far ahead packing fetches: down the rows of its source, or along each. */
enum { SR_ROWS_AHEAD = 16, SR_BYTES_AHEAD = 256 };

/* The three uses of a panel's tile. See sr_kernels. */
enum { SR_PACKED, SR_IN_PLACE, SR_BY_COLUMN };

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

#define TARGET __attribute__((target("avx2,fma")))
#define BYTES 32
#define VECTORS 2
#define SET avx2
#include "tile_types.h"

#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq")))
#define BYTES 64
#define VECTORS 4
#define SET avx512
#include "tile_types.h"
#endif
#undef ROWS

/* The best kernels that this processor runs, with vectors of at most `bytes`. `type`
   counts in the order of tile_types.h. */
static const sr_kernels* sr_best_kernels(int type, intptr_t bytes) {
#ifdef __x86_64__
    if (bytes >= 64 && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        return sr_kernels_avx512 + type;
    if (bytes >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return sr_kernels_avx2 + type;
#endif
    return sr_kernels_portable + type;
}
#endif
