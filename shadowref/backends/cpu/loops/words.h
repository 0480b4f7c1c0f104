/* Products of bfloat16 and of int8. tile_types.h includes this.

   Neighbouring terms of a sum share a 32-bit *word*: two of bfloat16, or four of int8.
   Such a product is then an ordinary one over words, with fewer terms. Only its
   multiply-add differs. Any processor can take the words apart, in PARTS steps, and
   native_words.h has the instructions that take a word whole. */

typedef uint32_t SR_NAME(words, , SET) __attribute__((vector_size(BYTES)));
typedef int32_t SR_NAME(integers, , SET) __attribute__((vector_size(BYTES)));
typedef int16_t SR_NAME(shorts, , SET) __attribute__((vector_size(BYTES)));
#define WORDS SR_NAME(words, , SET)
#define INTEGERS SR_NAME(integers, , SET)
#define SHORTS SR_NAME(shorts, , SET)

/* A bfloat16 is the upper half of a float. The upper one goes first, as it does in the
   processor's own instruction, so that both give the same bits. */
#define HALF(words, part)                                                              \
    ((VECTOR)((part) ? (WORDS)(words) << 16 : (WORDS)(words) & ~0xffffu))
#define T float
#define NAMED(name) SR_NAME(name, bfloat_, SET)
#define PARTS 2
#define ADD_PRODUCT(sums, a, b, part) ((sums) + HALF(a, part) * HALF(b, part))
#include "tile.h"
#undef HALF

#define T uint32_t
#define NAMED(name) SR_NAME(name, byte_, SET)
#ifdef MULTIPLY_PAIRS /* of int16, and add the two products */
#define BYTES_OF(words, part) ((SHORTS)((WORDS)(words) << (part) * 8) >> 8)
#define PARTS 2
#define ADD_PRODUCT(sums, a, b, part)                                                  \
    ((sums) + (VECTOR)MULTIPLY_PAIRS(BYTES_OF(a, part), BYTES_OF(b, part)))
#else
#define BYTES_OF(words, part) ((INTEGERS)((WORDS)(words) << (part) * 8) >> 24)
#define PARTS 4
#define ADD_PRODUCT(sums, a, b, part)                                                  \
    ((sums) + (VECTOR)(BYTES_OF(a, part) * BYTES_OF(b, part)))
#endif
#include "tile.h"
#undef BYTES_OF

#undef WORDS
#undef INTEGERS
#undef SHORTS
#undef MULTIPLY_PAIRS
