/* Multiplying by codes of 8 or 4 bits. tile_types.h includes this for each instruction
   set. A lane holds a word of 4 or 8 codes, so a shift brings one code of each lane to
   the bottom, and no lane ever needs another's. */

#define NAMED(name) SR_NAME(name, code_, SET)
#define FLOATS SR_NAME(vector, float_, SET)
#define WORDS SR_NAME(vector, word_, SET)
#define LANES (BYTES / 4)
#define INLINE static inline __attribute__((always_inline)) TARGET
#define EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)
typedef int32_t NAMED(integers) __attribute__((vector_size(BYTES)));

/* Lane i of the result is lane places[i] of v. Only the low bits of a place count. */
INLINE FLOATS NAMED(picked)(FLOATS v, WORDS places) {
#ifdef __clang__
    FLOATS found;
    EACH(i, LANES) found[i] = v[places[i] % LANES];
    return found;
#else
    return __builtin_shuffle(v, places);
#endif
}

/* The values of the codes at the bottom of each lane. `way` is a literal. */
INLINE FLOATS NAMED(decoded)(const sr_format* f, WORDS codes, int way) {
    if (way == SR_BY_TABLE) return NAMED(picked)(*(const FLOATS*)f->values, codes);
    codes &= f->sign | f->size_mask;
    if (way == SR_AS_INTEGERS) { /* which count up from the last bit of 2**23 */
        const uint32_t two_to_23 = 0x4b000000;
        return (FLOATS)(codes ^ (two_to_23 | f->flip)) - (0x1p23f + f->offset);
    }
    /* As `decode` in codes.pyx. */
    const FLOATS normal = (FLOATS)(((codes & f->size_mask) << f->dropped) + f->rebias);
    const WORDS is_tiny = (WORDS)(normal < f->smallest_normal);
    const FLOATS size =
        normal + (FLOATS)((WORDS)(normal - f->smallest_normal) & is_tiny);
    const WORDS is_special = (WORDS)((codes & f->special_mask) == f->special_code);
    const WORDS is_negative = (WORDS)((NAMED(integers))codes > (int32_t)f->size_mask);
    return (FLOATS)((WORDS)size | (is_special & f->special_bits) | is_negative << 31);
}

/* Where one vector of words starts, how many it has, and which scale each has. */
typedef struct {
    intptr_t word, count, block;
    WORDS blocks;
} NAMED(place);

/* The products of one vector of a row's words, summed within each lane. */
INLINE FLOATS NAMED(lane_sums)(
    const sr_coded* p, const sr_word32* row, const float* x, intptr_t x_pitch,
    NAMED(place) at, int per_word, int way, int has_zeros
) {
    __builtin_prefetch(row + at.word + SR_WORDS_AHEAD);
    WORDS words = SR_NAME(load_few, word_, SET)(row + at.word, at.count);
#if defined(__x86_64__) && !defined(__clang__)
    __asm__("" : "+v"(words)); /* or gcc loads them again for every shift */
#endif
    FLOATS zero = {0}, sum = {0};
    if (has_zeros)
        zero = NAMED(picked)(*(const FLOATS*)((float*)p->zeros + at.block), at.blocks);
    EACH(t, per_word) {
        FLOATS value = NAMED(decoded)(&p->format, words >> 32 / per_word * t, way);
        if (has_zeros) value -= zero;
        sum += value * *(const FLOATS*)(x + t * x_pitch + at.word);
    }
    const FLOATS scales = *(const FLOATS*)((float*)p->scales + at.block);
    return sum * NAMED(picked)(scales, at.blocks);
}

/* One row after another, so that memory is read in a single stream. */
INLINE void NAMED(dot_rows)(
    const sr_coded* p, const float* x, intptr_t x_pitch, float* out, int per_word,
    int way, int has_zeros
) {
    const intptr_t left = p->count % LANES, whole = p->count - left;
    const intptr_t step = LANES / p->block_words;
    WORDS blocks, last_blocks; /* past its end, a row keeps its last scale */
    for (int i = 0; i < LANES; i++) {
        blocks[i] = i / p->block_words;
        last_blocks[i] = (i < left ? i : left ? left - 1 : 0) / p->block_words;
    }
    FLOATS totals[4] = {0}; /* whose lanes are cheaper to add up together */
    for (intptr_t y = 0; y < p->rows; y++) {
        const sr_word32* row = (const sr_word32*)p->words + y * p->pitch;
        NAMED(place) at = {0, LANES, y * p->scales_pitch, blocks};
        FLOATS total = {0};
        for (intptr_t used = 0; at.word < whole; at.word += LANES) {
            total += NAMED(lane_sums)(p, row, x, x_pitch, at, per_word, way, has_zeros);
            if ((used += LANES) >= p->block_words)
                at.block += step ? step : 1, used = 0;
        }
        if (left) {
            at.count = left, at.blocks = last_blocks;
            total += NAMED(lane_sums)(p, row, x, x_pitch, at, per_word, way, has_zeros);
        }
        totals[y % 4] = total;
        if (y % 4 == 3 || y == p->rows - 1) {
            float sums[4];
            SR_NAME(totals, float_, SET)(sums, totals, 4);
            EACH(i, 4) if (i <= y % 4) out[y - y % 4 + i] = sums[i];
        }
    }
}

/* Calls function(..., per_word, way) with literals. With 16 lanes a vector holds all
   the values of a 4-bit format, so that decoding is one shuffle. */
#define FOR_FORMAT(p, function, ...)                                                   \
    if (LANES == 16 && p.per_word == 8) function(__VA_ARGS__, 8, SR_BY_TABLE);         \
    else if (p.per_word == 8 && p.format.is_float)                                     \
        function(__VA_ARGS__, 8, SR_AS_FLOATS);                                        \
    else if (p.per_word == 8) function(__VA_ARGS__, 8, SR_AS_INTEGERS);                \
    else if (p.format.is_float) function(__VA_ARGS__, 4, SR_AS_FLOATS);                \
    else function(__VA_ARGS__, 4, SR_AS_INTEGERS)

INLINE void NAMED(dots_of)(
    const sr_coded* p, const float* x, intptr_t x_pitch, float* out, int per_word,
    int way
) {
    if (p->zeros) NAMED(dot_rows)(p, x, x_pitch, out, per_word, way, 1);
    else NAMED(dot_rows)(p, x, x_pitch, out, per_word, way, 0);
}

/* out[y] = the sum of x times row y. Term t of word w is x[t * x_pitch + w]. Past the
   last word, x has zeros to the end of a vector, and the scales may be read so far. */
static TARGET void
NAMED(dots)(const sr_coded* given, const float* x, intptr_t x_pitch, float* out) {
    const sr_coded p = *given;
    FOR_FORMAT(p, NAMED(dots_of), &p, x, x_pitch, out);
}

INLINE void NAMED(panel_of)(
    const sr_coded* p, intptr_t first, intptr_t end, float* out, int per_word, int way
) {
    const WORDS* words = (const WORDS*)p->words;
    intptr_t block = 0, used = first / per_word % p->block_words;
    for (intptr_t term = first - first % per_word; term < end; term += per_word) {
        for (intptr_t x = 0; x < p->pitch; x += LANES, words++) {
            const FLOATS scale = *(const FLOATS*)((float*)p->scales + block + x);
            FLOATS zero = {0};
            if (p->zeros) zero = *(const FLOATS*)((float*)p->zeros + block + x);
            EACH(t, per_word) {
                const WORDS codes = *words >> 32 / per_word * t;
                if (term + t >= first && term + t < end)
                    *(FLOATS*)(out + (term + t - first) * p->pitch + x) =
                        (NAMED(decoded)(&p->format, codes, way) - zero) * scale;
            }
        }
        if (++used == p->block_words) block += p->scales_pitch, used = 0;
    }
}

/* Writes the terms from `first` to `end` of a panel. Here a lane is an output: the
   words and the scales have been transposed, and start with those of term `first`. */
static TARGET void
NAMED(panel)(const sr_coded* given, intptr_t first, intptr_t end, float* out) {
    const sr_coded p = *given;
    FOR_FORMAT(p, NAMED(panel_of), &p, first, end, out);
}

static const sr_decoders SR_NAME(decoders, , SET) = {NAMED(dots), NAMED(panel)};

#undef NAMED
#undef FLOATS
#undef WORDS
#undef LANES
#undef INLINE
#undef EACH
#undef FOR_FORMAT
