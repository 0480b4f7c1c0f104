/* Dot products of a few rows of a with many rows of b. tile.h includes this.

   Here a vector holds neighbouring terms of one sum, so neither operand has to be
   rearranged first. BLAS does rearrange b, which a few rows of a cannot repay. */

static inline __attribute__((always_inline)) TARGET T NAMED(total)(NAMED(vector) v) {
    T total = 0;
    for (unsigned lane = 0; lane < BYTES / sizeof(T); lane++) total += v[lane];
    return total;
}

/* `rows` by `columns` of c. Both are literals, so the sums stay in registers. */
static inline __attribute__((always_inline)) TARGET void
NAMED(dot_tile)(const sr_dots* p, intptr_t y, intptr_t x, int rows, int columns) {
    const T* a = (const T*)p->a + y * p->a_row_step;
    const T* b = (const T*)p->b + x * p->b_row_step;
    const intptr_t lanes = BYTES / sizeof(T), whole = p->terms - p->terms % lanes;
    NAMED(vector) sums[2][4] = {0};
    for (intptr_t k = 0; k < whole; k += lanes)
#pragma GCC unroll 4
        for (int j = 0; j < columns; j++)
#pragma GCC unroll 2
            for (int i = 0; i < rows; i++)
                sums[i][j] += *(const NAMED(vector)*)(a + i * p->a_row_step + k) *
                              *(const NAMED(vector)*)(b + j * p->b_row_step + k);
#pragma GCC unroll 2
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int j = 0; j < columns; j++) {
            T sum = NAMED(total)(sums[i][j]);
            for (intptr_t k = whole; k < p->terms; k++)
                sum += a[i * p->a_row_step + k] * b[j * p->b_row_step + k];
            ((T*)p->c)[(y + i) * p->c_row_step + (x + j) * p->c_column_step] = sum;
        }
}

/* All the rows of a, for a few of b. Those stay in the cache meanwhile. */
static inline __attribute__((always_inline)) TARGET void
NAMED(dot_strip)(const sr_dots* p, intptr_t x, int columns) {
    intptr_t y = 0;
    for (; y + 2 <= p->rows; y += 2) NAMED(dot_tile)(p, y, x, 2, columns);
    if (y < p->rows) NAMED(dot_tile)(p, y, x, 1, columns);
}

static TARGET __attribute__((unused)) void NAMED(dots)(const sr_dots* given) {
    const sr_dots p = *given;
    intptr_t x = 0;
    for (; x + 4 <= p.columns; x += 4) NAMED(dot_strip)(&p, x, 4);
    for (; x < p.columns; x++) NAMED(dot_strip)(&p, x, 1);
}
