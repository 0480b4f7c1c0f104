/* A matrix product whose sums stay in registers. tiles.h includes this once for each
   element type T and instruction set, with BYTES in a vector and ROWS in a tile. */

typedef T NAMED(vector) __attribute__((vector_size(BYTES), aligned(1), may_alias));

/* `rows` by `vectors` of c. Both are literals, so the loops over them are unrolled.
   Each term then takes rows + vectors loads for rows * vectors multiply-adds. */
static inline __attribute__((always_inline)) TARGET void
NAMED(tile)(const sr_product* p, intptr_t y, intptr_t x, int rows, int vectors) {
    const T* a = (const T*)p->a + y * p->a_row_step;
    const intptr_t row_step = p->a_row_step, term_step = p->a_term_step;
    NAMED(vector) sums[ROWS][4] = {0};
    for (intptr_t k = 0; k < p->terms; k++, a += term_step) {
        const NAMED(vector)* b = (const void*)((const T*)p->b + p->b_offsets[k] + x);
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
            for (int j = 0; j < vectors; j++) sums[i][j] += a[i * row_step] * b[j];
    }
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) {
        NAMED(vector)* c = (void*)((T*)p->c + (y + i) * p->c_row_step + x);
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++) c[j] += sums[i][j];
    }
}

/* All the rows, for a few vectors of columns. Those of b stay in the cache meanwhile.
 */
static inline __attribute__((always_inline)) TARGET void
NAMED(strip)(const sr_product* p, intptr_t x, int vectors) {
    intptr_t y = 0;
    for (; y + ROWS <= p->rows; y += ROWS) NAMED(tile)(p, y, x, ROWS, vectors);
    for (; y + 2 <= p->rows; y += 2) NAMED(tile)(p, y, x, 2, vectors);
    if (y < p->rows) NAMED(tile)(p, y, x, 1, vectors);
}

static TARGET void NAMED(multiply)(const sr_product* given) {
    const sr_product p = *given; /* a copy, which stores to c cannot change */
    const intptr_t lanes = BYTES / sizeof(T);
    intptr_t x = 0, left = (p.columns + lanes - 1) / lanes;
    /* One row, as in a depthwise convolution, has registers to spare. */
    for (; p.rows == 1 && left >= 4; left -= 4, x += 4 * lanes)
        NAMED(tile)(&p, 0, x, 1, 4);
    /* Four vectors go as two and two, since one alone would wait for its loads. */
    for (; left == 3 || left > 4; left -= 3, x += 3 * lanes) NAMED(strip)(&p, x, 3);
    for (; left >= 2; left -= 2, x += 2 * lanes) NAMED(strip)(&p, x, 2);
    if (left) NAMED(strip)(&p, x, 1);
}

#include "dots.h"

#undef T
#undef NAMED
