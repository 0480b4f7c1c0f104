/* The instructions of AVX-512 that multiply whole words: see words.h. Each has a
   quirk, which the functions here make up for. tiles.h includes this. */
#define BYTES 64
#define VECTORS 4
#define AVX512 "avx512f,avx512bw,avx512dq"

#define TARGET __attribute__((target(AVX512 ",avx512bf16")))
#define T float
#define NAMED(name) sr_##name##_flushing
#define PARTS 1
#define ADD_PRODUCT(sums, a, b, part)                                                  \
    ((VECTOR)_mm512_dpbf16_ps((__m512)(sums), (__m512bh)(a), (__m512bh)(b)))
#include "tile.h"

/* Drops each sign bit and takes 1 off, so that 0 becomes the largest. */
static inline TARGET __m512i sr_least_nonzero(__m512i least, __m512i words) {
    const __m512i sizes = _mm512_add_epi16(words, words);
    return _mm512_min_epu16(least, _mm512_sub_epi16(sizes, _mm512_set1_epi16(1)));
}

/* That instruction takes a subnormal operand or sum for 0. A bfloat16 of at least
   2**-56 is a multiple of 2**-63. If all are, each sum is a multiple of 2**-126, and is
   safe. */
static TARGET int
sr_has_tiny(const char* words, intptr_t pitch, intptr_t rows, intptr_t columns) {
    const __m512i safe = _mm512_set1_epi16(((127 - 56) << 8) - 1);
    __m512i least[4] = {safe, safe, safe, safe};
    if (pitch == columns) columns *= rows, rows = 1;
    for (intptr_t y = 0; y < rows; y++, words += 4 * pitch) {
        intptr_t x = 0;
        for (; x + 64 <= columns; x += 64)
            for (int i = 0; i < 4; i++)
                least[i] = sr_least_nonzero(
                    least[i], _mm512_loadu_si512(words + 4 * x + 64 * i)
                );
        for (; x < columns; x += 16)
            least[0] = sr_least_nonzero(
                least[0],
                (__m512i)sr_load_few_flushing((const float*)words + x, columns - x)
            );
    }
    for (int i = 1; i < 4; i++) least[0] = _mm512_min_epu16(least[0], least[i]);
    return _mm512_cmplt_epu16_mask(least[0], safe) != 0;
}

/* Fewer rows than this would not repay looking through b. */
enum { SR_ROWS_TO_CHECK = 3 };

static void sr_panel_bfloat_native(const sr_panel* p) {
    if (p->rows < SR_ROWS_TO_CHECK || p->a_has_tiny ||
        sr_has_tiny(p->b, p->b_term_step, p->runs * p->run_terms, p->columns))
        sr_panel_bfloat_avx512(p);
    else sr_panel_flushing(p);
}
#undef TARGET

/* This instruction wants one operand unsigned. So it gets b + 128, and 128 times the
   sum of each row of a is taken off afterwards. */
#define TARGET __attribute__((target(AVX512 ",avx512vnni")))
#define T uint32_t
#define NAMED(name) sr_##name##_shifted
#define PARTS 1
#define ADD_PRODUCT(sums, a, b, part)                                                  \
    ((VECTOR)_mm512_dpbusd_epi32(                                                      \
        (__m512i)(sums), (__m512i)((b) ^ 0x80808080), (__m512i)(a)                     \
    ))
#include "tile.h"

static TARGET uint32_t sr_excess(const uint32_t* words, intptr_t count) {
    __m512i lanes = _mm512_setzero_si512();
    for (intptr_t x = 0; x < count; x += 16)
        lanes = _mm512_dpbusd_epi32(
            lanes, _mm512_set1_epi8(-128),
            (__m512i)sr_load_few_shifted(words + x, count - x)
        );
    return _mm512_reduce_add_epi32(lanes);
}

/* Only matrix products come here, so a row is one run. */
static TARGET void sr_panel_byte_native(const sr_panel* p) {
    sr_panel_shifted(p);
    for (intptr_t y = 0; y < p->rows; y++) {
        uint32_t* c = (uint32_t*)p->c + y * p->c_row_step;
        const uint32_t excess =
            sr_excess((const uint32_t*)p->a + y * p->a_row_step, p->run_terms);
        for (intptr_t x = 0, left = p->columns; left > 0; x += 16, left -= 16)
            sr_store_few_shifted(
                c + x, sr_load_few_shifted(c + x, left) - excess, left
            );
    }
}

/* Dot products wait for memory, and gain nothing from these instructions. */
static const sr_kernels sr_bfloat_native =
    SR_OF_WORDS(sr_panel_bfloat_native, bfloat_, avx512, sr_has_tiny);
static const sr_kernels sr_byte_native =
    SR_OF_WORDS(sr_panel_byte_native, byte_, avx512, 0);

#undef TARGET
#undef BYTES
#undef VECTORS
#undef AVX512
