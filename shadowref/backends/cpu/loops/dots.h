/* Dot products of a few rows of a with many rows of b. tile.h includes this.

   Here a vector holds neighbouring terms of one sum, so neither operand has to be
   rearranged first. A few rows of a could not repay making panels of b. */

/* Adds the two halves of a vector, and then of that half, until `left` lanes remain. */
INLINE void NAMED(halve)(T* lanes, VECTOR v, int left) {
    EACH(i, LANES) lanes[i] = v[i];
    EACH(round, __builtin_ctz(LANES / left))
    EACH(i, LANES >> (round + 1)) lanes[i] += lanes[i + (LANES >> (round + 1))];
}

/* Halves two vectors at once. Their lanes take turns in the result. */
INLINE VECTOR NAMED(halve_both)(VECTOR even, VECTOR odd) {
    return NAMED(interleaved)(even, odd, 0) + NAMED(interleaved)(even, odd, LANES / 2);
}

/* out[i] = the sum of v[i]'s lanes. Four vectors at once share their shuffles, and each
 * is still added in the order in which it would be alone. */
INLINE void NAMED(totals)(T* out, const VECTOR* v, int count) {
    T lanes[LANES + 4];
    if (count == 4 && LANES >= 4) {
        const VECTOR even = NAMED(halve_both)(v[0], v[2]),
                     odd = NAMED(halve_both)(v[1], v[3]);
        NAMED(halve)(lanes, NAMED(halve_both)(even, odd), LANES < 4 ? 1 : 4);
        EACH(j, 4) out[j] = lanes[j];
        return;
    }
    EACH(j, count) {
        NAMED(halve)(lanes, v[j], 1);
        out[j] = lanes[0];
    }
}

/* One vector of terms, of which only `count` exist. */
INLINE void NAMED(add_terms)(
    const sr_dots* p, VECTOR sums[2][4], const T* a, const T* b, intptr_t count,
    int rows, int columns
) {
    /* Rows of a page or so end before the processor has learnt to fetch them. */
    const intptr_t strip = columns * p->b_row_step * sizeof(T);
    const int is_next = strip > 2 * SR_BYTES_AHEAD && strip <= SR_LONGEST_STRIP;
    const intptr_t ahead = is_next ? strip : 2 * SR_BYTES_AHEAD;
    EACH(j, columns) {
        const T* terms = b + j * p->b_row_step;
        __builtin_prefetch((const char*)terms + ahead);
        if (columns == 1) { /* two lone streams would leave the memory idle */
            __builtin_prefetch((const char*)a + 8 * SR_BYTES_AHEAD);
            __builtin_prefetch((const char*)b + 8 * SR_BYTES_AHEAD);
        }
        const VECTOR right = NAMED(load_few)(terms, count);
        EACH(i, rows) EACH(part, PARTS) {
            const VECTOR left = NAMED(load_few)(a + i * p->a_row_step, count);
            sums[i][j] = ADD_PRODUCT(sums[i][j], left, right, part);
        }
    }
}

/* `rows` by `columns` of c. Both are literals, so the sums stay in registers. */
INLINE void
NAMED(dot_tile)(const sr_dots* p, intptr_t y, intptr_t x, int rows, int columns) {
    const T* a = (const T*)p->a + y * p->a_row_step;
    const T* b = (const T*)p->b + x * p->b_row_step;
    VECTOR sums[2][4] = {0};
    intptr_t k = 0;
    for (; k + LANES <= p->terms; k += LANES)
        NAMED(add_terms)(p, sums, a + k, b + k, LANES, rows, columns);
    if (k < p->terms)
        NAMED(add_terms)(p, sums, a + k, b + k, p->terms % LANES, rows, columns);
    EACH(i, rows) {
        T totals[4], *c = (T*)p->c + (y + i) * p->c_row_step + x * p->c_column_step;
        NAMED(totals)(totals, sums[i], columns);
        EACH(j, columns)
        c[j * p->c_column_step] =
            p->adds ? c[j * p->c_column_step] + totals[j] : totals[j];
    }
}

/* All the rows of a, for a few of b. Those stay in the cache meanwhile. */
INLINE void NAMED(dot_strip)(const sr_dots* p, intptr_t x, int columns) {
    intptr_t y = 0;
    for (; y + 2 <= p->rows; y += 2) NAMED(dot_tile)(p, y, x, 2, columns);
    if (y < p->rows) NAMED(dot_tile)(p, y, x, 1, columns);
}

KERNEL void NAMED(dots)(const sr_dots* given) {
    const sr_dots p = *given;
    intptr_t x = 0;
    for (; x + 4 <= p.columns; x += 4) NAMED(dot_strip)(&p, x, 4);
    for (; x < p.columns; x++) NAMED(dot_strip)(&p, x, 1);
}
