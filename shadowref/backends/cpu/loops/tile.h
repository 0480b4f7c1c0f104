/* A matrix product whose sums stay in registers. tiles.h includes this once for each
   element type T and instruction set, with BYTES in a vector.

   A *tile* of the result is ROWS by VECTORS of those. For each term it takes ROWS +
   VECTORS loads, and does ROWS * VECTORS multiply-adds. In every function here, `rows`
   and `vectors` are literals, so the loops over them are unrolled. */

typedef T NAMED(vector) __attribute__((vector_size(BYTES), aligned(1), may_alias));
#define VECTOR NAMED(vector)
#define LANES ((intptr_t)(BYTES / sizeof(T)))
#define INLINE static inline __attribute__((always_inline)) TARGET
#define KERNEL static TARGET __attribute__((unused))
#define EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)

/* Unless words.h has said otherwise, a multiply-add is just that. */
#ifndef PARTS
#define PARTS 1
#define ADD_PRODUCT(sums, a, b, part) ((sums) + (a) * (b))
#define SPREAD(a) (*(a) - (VECTOR){0})
#else
typedef uint32_t NAMED(bits) __attribute__((vector_size(BYTES)));
#define SPREAD(a) ((VECTOR)(*(const sr_word32*)(a) - (NAMED(bits)){0}))
#endif

/* The innermost loop of every product: one term, for a whole tile. SPREAD copies one
   element to all the lanes. */
INLINE void NAMED(add_term)(
    VECTOR sums[ROWS][VECTORS], const T* const* a, intptr_t term, const T* b, int rows,
    int vectors
) {
    EACH(part, PARTS) EACH(i, rows) EACH(j, vectors) {
        const VECTOR left = SPREAD(a[i] + term), right = ((const VECTOR*)b)[j];
        sums[i][j] = ADD_PRODUCT(sums[i][j], left, right, part);
    }
}

INLINE void
NAMED(tile)(const sr_product* p, intptr_t y, intptr_t x, int rows, int vectors) {
    const T* a[ROWS];
    VECTOR sums[ROWS][VECTORS] = {0};
    EACH(i, rows) a[i] = (const T*)p->a + (y + i) * p->a_row_step;
    for (intptr_t k = 0, term = 0; k < p->terms; k++, term += p->a_term_step)
        NAMED(add_term)(
            sums, a, term, (const T*)p->b + p->b_offsets[k] + x, rows, vectors
        );
    EACH(i, rows)
    EACH(j, vectors)((VECTOR*)((T*)p->c + (y + i) * p->c_row_step + x))[j] +=
        sums[i][j];
}

/* All the rows, for a few vectors of columns. Those of b stay in the cache meanwhile.
 */
INLINE void NAMED(strip)(const sr_product* p, intptr_t x, int vectors) {
    intptr_t y = 0;
    for (; y + ROWS <= p->rows; y += ROWS) NAMED(tile)(p, y, x, ROWS, vectors);
    for (; y + 2 <= p->rows; y += 2) NAMED(tile)(p, y, x, 2, vectors);
    if (y < p->rows) NAMED(tile)(p, y, x, 1, vectors);
}

/* Calls strip(p, x, vectors) across the columns. The last vector never goes alone if it
   can share, since a tile of one vector waits for its loads. */
#define ACROSS(strip, p, ...)                                                          \
    for (intptr_t x = 0, left = ((p)->columns + LANES - 1) / LANES, n; left;           \
         left -= n, x += n * LANES) {                                                  \
        n = left <= VECTORS ? left : left == VECTORS + 1 && VECTORS > 2 ? 3 : VECTORS; \
        if (n == VECTORS) strip(p, x, VECTORS, ##__VA_ARGS__);                         \
        else if (VECTORS > 3 && n == 3) strip(p, x, VECTORS - 1, ##__VA_ARGS__);       \
        else if (VECTORS > 2 && n == 2) strip(p, x, 2, ##__VA_ARGS__);                 \
        else strip(p, x, 1, ##__VA_ARGS__);                                            \
    }

KERNEL void NAMED(multiply)(const sr_product* given) {
    const sr_product p = *given; /* a copy, which stores to c cannot change */
    ACROSS(NAMED(strip), &p)
}

#include "panel.h"
#include "dots.h"

#undef VECTOR
#undef LANES
#undef INLINE
#undef EACH
#undef ACROSS
#undef ALL_LANES
#undef PARTS
#undef ADD_PRODUCT
#undef SPREAD
#undef KERNEL
#undef T
#undef NAMED
