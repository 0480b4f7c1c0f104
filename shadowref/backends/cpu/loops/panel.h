/* Multiplying by a panel, and making one. tile.h includes this. */

/* These two touch only the first `count` lanes in memory. AVX-512's masks cost no more
   than a test would. */
#define ALL_LANES(count)                                                               \
    ((BYTES < 64 || __builtin_constant_p(count)) && (count) >= LANES)

INLINE VECTOR NAMED(load_few)(const T* from, intptr_t count) {
    if (ALL_LANES(count)) return *(const VECTOR*)from;
#if BYTES == 64
    return (VECTOR)_mm512_maskz_loadu_epi8(sr_first_bytes(count * sizeof(T)), from);
#elif BYTES == 32
    return (VECTOR)_mm256_maskload_epi32(
        (const int*)from, sr_first_words(count * sizeof(T) / 4)
    );
#else
    VECTOR values = {0};
    EACH(i, LANES - 1) if (i < count) memcpy((T*)&values + i, from + i, sizeof(T));
    return values;
#endif
}

INLINE void NAMED(store_few)(T* into, VECTOR values, intptr_t count) {
    if (ALL_LANES(count)) {
        *(VECTOR*)into = values;
        return;
    }
#if BYTES == 64
    _mm512_mask_storeu_epi8(into, sr_first_bytes(count * sizeof(T)), (__m512i)values);
#else
    EACH(i, LANES - 1) if (i < count) into[i] = values[i];
#endif
}

/* As minimum(maximum(x, low), high), so a NaN in any of the three gives NaN. */
INLINE VECTOR NAMED(clipped)(VECTOR x, T low, T high) {
    typedef __typeof__(x < x) Mask;
    const VECTOR zero = {0};
    const Mask is_low = (x < low) | -(low != low);
    x = (VECTOR)(((Mask)x & ~is_low) | ((Mask)(low - zero) & is_low));
    const Mask is_high = (x > high) | -(high != high);
    return (VECTOR)(((Mask)x & ~is_high) | ((Mask)(high - zero) & is_high));
}

INLINE void NAMED(store)(
    const sr_panel* p, VECTOR sums[ROWS][VECTORS], intptr_t y, intptr_t x, int rows,
    int vectors
) {
    const intptr_t in_last = p->columns - x - (vectors - 1) * LANES;
    const sr_step start = {SR_ADD, p->start, p->start_row_step};
    for (intptr_t n = p->start ? -1 : 0; n < p->step_count; n++) {
        const sr_step step = n < 0 ? start : p->steps[n];
        const T* values = (const T*)step.values + y * step.row_step + x;
#define WITH_EACH(operation)                                                           \
    EACH(i, rows)                                                                      \
    EACH(j, vectors)                                                                   \
    sums[i][j] operation NAMED(load_few)(                                              \
        values + i * step.row_step + j * LANES, j == vectors - 1 ? in_last : LANES     \
    )
        if (step.operation == SR_ADD) {
            WITH_EACH(+=);
        } else if (step.operation == SR_SUBTRACT) {
            WITH_EACH(-=);
        } else {
            WITH_EACH(*=);
        }
#undef WITH_EACH
    }
    if (p->low) {
        const T low = *(const T*)p->low, high = *(const T*)p->high;
        EACH(i, rows)
        EACH(j, vectors) sums[i][j] = NAMED(clipped)(sums[i][j], low, high);
    }
    EACH(i, rows) EACH(j, vectors) {
        T* c = (T*)p->c + (y + i) * p->c_row_step + x + j * LANES;
        NAMED(store_few)(c, sums[i][j], j == vectors - 1 ? in_last : LANES);
    }
}

/* It fetches `pace` bytes from `ahead` on for each term. */
INLINE void NAMED(panel_tile)(
    const sr_panel* p, intptr_t y, intptr_t x, int rows, int vectors, int kind,
    const char* ahead, intptr_t pace
) {
    const T *a[ROWS], *b = (const T*)p->b + x;
    const intptr_t b_step = p->b_term_step;
    VECTOR sums[ROWS][VECTORS] = {0};
    EACH(i, rows)
    a[i] = (const T*)p->a + (p->a_rows ? p->a_rows[y + i] : (y + i) * p->a_row_step);
    for (intptr_t run = 0; run < p->runs; run++) {
        intptr_t term = p->a_runs[run], end = term + p->run_terms;
        if (kind == SR_BY_COLUMN) {
            EACH(i, rows)
            EACH(j, vectors)
            sums[i][j] += ((const VECTOR*)(a[i] + term + x))[j] * ((const VECTOR*)b)[j];
            b += b_step;
            continue;
        }
        for (; term < end; term++, b += b_step, ahead += pace) {
            if (kind == SR_PACKED) __builtin_prefetch(ahead, 0, SR_TO_L2);
            else EACH(line, (vectors * BYTES + 63) / 64)
            __builtin_prefetch((const char*)b + 2 * SR_BYTES_AHEAD + 64 * line);
            NAMED(add_term)(sums, a, term, b, rows, vectors);
        }
    }
    NAMED(store)(p, sums, y, x, rows, vectors);
}

/* Each tile fetches its share of the next panel, so that memory is never idle. */
INLINE void NAMED(panel_strip)(const sr_panel* p, intptr_t x, int vectors, int kind) {
    const intptr_t terms = p->runs * p->run_terms, tiles = (p->rows + ROWS - 1) / ROWS;
    const intptr_t per_column = p->ahead ? p->ahead_bytes / p->columns : 0;
    const intptr_t share = per_column * vectors * LANES;
    const intptr_t pace = share ? (share - 1) / (terms * tiles) + 1 : 0;
    const char* ahead = pace ? (const char*)p->ahead + per_column * x : p->b;
    intptr_t y = 0;
    for (; y + ROWS <= p->rows; y += ROWS, ahead += pace * terms)
        NAMED(panel_tile)(p, y, x, ROWS, vectors, kind, ahead, pace);
    for (; kind != SR_BY_COLUMN && y + 2 <= p->rows; y += 2)
        NAMED(panel_tile)(p, y, x, 2, vectors, kind, ahead, pace);
    for (; y < p->rows; y++) NAMED(panel_tile)(p, y, x, 1, vectors, kind, ahead, pace);
}

KERNEL void NAMED(panel)(const sr_panel* given) {
    const sr_panel p = *given;
    ACROSS(NAMED(panel_strip), &p, SR_PACKED)
}

KERNEL void NAMED(in_place)(const sr_panel* given) {
    const sr_panel p = *given;
    ACROSS(NAMED(panel_strip), &p, SR_IN_PLACE)
}

KERNEL void NAMED(by_column)(const sr_panel* given) {
    const sr_panel p = *given;
    ACROSS(NAMED(panel_strip), &p, SR_BY_COLUMN)
}

/* Copies the rows of a panel. They lie far apart, so the hardware would not fetch
   ahead. `out` has room for whole vectors, which are filled up with zeros: stray bits
   there might be denormal, and slow. */
KERNEL void NAMED(copy)(
    char* into, intptr_t out_pitch, const char* from, intptr_t pitch, intptr_t rows,
    intptr_t columns
) {
    const T* src = (const T*)from;
    T* out = (T*)into;
    const intptr_t whole = columns - columns % LANES;
    for (intptr_t y = 0; y < rows; y++, src += pitch, out += out_pitch) {
        for (intptr_t x = 0; x < whole; x += LANES) {
            __builtin_prefetch(src + x + SR_ROWS_AHEAD * pitch);
            *(VECTOR*)(out + x) = *(const VECTOR*)(src + x);
        }
        if (whole < columns) *(VECTOR*)(out + whole) = (VECTOR){0};
        for (intptr_t x = whole; x < columns; x++) out[x] = src[x];
    }
}

/* Takes the lanes of two vectors in turn, from lane `first` on. */
INLINE VECTOR NAMED(interleaved)(VECTOR even, VECTOR odd, int first) {
#ifdef __clang__ /* which finds the shuffle by itself, and has no __builtin_shuffle */
    VECTOR both;
    EACH(lane, LANES) both[lane] = (lane % 2 ? odd : even)[first + lane / 2];
    return both;
#else
    __typeof__(even < odd) places;
    EACH(lane, LANES) places[lane] = first + lane / 2 + lane % 2 * LANES;
    return __builtin_shuffle(even, odd, places);
#endif
}

/* Transposes a square of LANES rows in registers. Each round interleaves row i with row
   i + LANES / 2, and after log2(LANES) rounds the rows have become the columns. */
INLINE void
NAMED(transpose_square)(T* out, intptr_t out_pitch, const T* src, intptr_t pitch) {
    VECTOR rows[LANES], mixed[LANES];
    EACH(i, LANES) __builtin_prefetch((const char*)(src + i * pitch) + SR_BYTES_AHEAD);
    EACH(i, LANES) rows[i] = *(const VECTOR*)(src + i * pitch);
    EACH(round, __builtin_ctz(LANES)) {
        EACH(i, LANES / 2) {
            mixed[2 * i] = NAMED(interleaved)(rows[i], rows[i + LANES / 2], 0);
            mixed[2 * i + 1] =
                NAMED(interleaved)(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        EACH(i, LANES) rows[i] = mixed[i];
    }
    EACH(i, LANES) * (VECTOR*)(out + i * out_pitch) = rows[i];
}

KERNEL void NAMED(transpose)(
    char* into, intptr_t out_pitch, const char* from, intptr_t pitch, intptr_t rows,
    intptr_t columns
) {
    const T* src = (const T*)from;
    T* out = (T*)into;
    if (rows < LANES || columns < LANES) {
        for (intptr_t y = 0; y < rows; y++)
            for (intptr_t x = 0; x < columns; x++)
                out[x * out_pitch + y] = src[y * pitch + x];
        return;
    }
    /* The last square along each side overlaps the one before. */
    for (intptr_t top = 0; top < rows; top += LANES)
        for (intptr_t left = 0; left < columns; left += LANES) {
            const intptr_t y = top + LANES > rows ? rows - LANES : top;
            const intptr_t x = left + LANES > columns ? columns - LANES : left;
            NAMED(transpose_square)(
                out + x * out_pitch + y, out_pitch, src + y * pitch + x, pitch
            );
        }
}
