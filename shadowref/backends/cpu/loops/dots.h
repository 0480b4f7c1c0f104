/* Dot products of a few rows of a with many rows of b. tile.h includes this.

   Here a vector holds neighbouring terms of one sum, so neither operand has to be
   rearranged first. A few rows of a could not repay making panels of b. */

/* Adds the two halves of a vector, and then of that half, which takes few steps. */
INLINE T NAMED(total)(VECTOR v) {
    T lanes[LANES];
    EACH(i, LANES) lanes[i] = v[i];
    EACH(round, __builtin_ctz(LANES))
    EACH(i, LANES >> (round + 1)) lanes[i] += lanes[i + (LANES >> (round + 1))];
    return lanes[0];
}

/* `rows` by `columns` of c. Both are literals, so the sums stay in registers. */
INLINE void
NAMED(dot_tile)(const sr_dots* p, intptr_t y, intptr_t x, int rows, int columns) {
    const T* a = (const T*)p->a + y * p->a_row_step;
    const T* b = (const T*)p->b + x * p->b_row_step;
    const intptr_t whole = p->terms - p->terms % LANES;
    VECTOR sums[2][4] = {0};
    for (intptr_t k = 0; k < whole; k += LANES) EACH(j, columns) {
            const T* terms = b + j * p->b_row_step + k;
            __builtin_prefetch((const char*)terms + 2 * SR_BYTES_AHEAD);
            EACH(i, rows)
            sums[i][j] +=
                *(const VECTOR*)(a + i * p->a_row_step + k) * *(const VECTOR*)terms;
        }
    EACH(i, rows) EACH(j, columns) {
        T sum = NAMED(total)(sums[i][j]);
        for (intptr_t k = whole; k < p->terms; k++)
            sum += a[i * p->a_row_step + k] * b[j * p->b_row_step + k];
        T* c = (T*)p->c + (y + i) * p->c_row_step + (x + j) * p->c_column_step;
        *c = p->adds ? *c + sum : sum;
    }
}

/* All the rows of a, for a few of b. Those stay in the cache meanwhile. */
INLINE void NAMED(dot_strip)(const sr_dots* p, intptr_t x, int columns) {
    intptr_t y = 0;
    for (; y + 2 <= p->rows; y += 2) NAMED(dot_tile)(p, y, x, 2, columns);
    if (y < p->rows) NAMED(dot_tile)(p, y, x, 1, columns);
}

static TARGET void NAMED(dots)(const sr_dots* given) {
    const sr_dots p = *given;
    intptr_t x = 0;
    for (; x + 4 <= p.columns; x += 4) NAMED(dot_strip)(&p, x, 4);
    for (; x < p.columns; x++) NAMED(dot_strip)(&p, x, 1);
}
