/* The kernels of one instruction set, SET, for each element type. */
#define SR_JOIN(name, type, set) sr_##name##_##type##set
#define SR_NAME(name, type, set) SR_JOIN(name, type, set)

#define T float
#define NAMED(name) SR_NAME(name, float_, SET)
#include "tile.h"
#define T double
#define NAMED(name) SR_NAME(name, double_, SET)
#include "tile.h"
#define T sr_word32
#define NAMED(name) SR_NAME(name, word_, SET)
#include "tile.h"
#if BYTES == 16 /* wider vectors do not multiply 64-bit integers any faster */
#define T uint64_t
#define NAMED(name) SR_NAME(name, long_, SET)
#include "tile.h"
#endif
#include "decoding.h"
#include "words.h"

#define SR_ALL(type, set, by_column)                                                   \
    {SR_NAME(multiply, type, set), SR_NAME(panel, type, set),                          \
     SR_NAME(in_place, type, set), by_column,                                          \
     SR_NAME(dots, type, set),     SR_NAME(copy, type, set),                           \
     SR_NAME(transpose, type, set)}

/* The kernels for bfloat16 or int8 in 32-bit words, which are moved as int32 is. They
 * have one loop for a panel, whether it is a copy or is read in place. */
#define SR_OF_WORDS(panel, type, set, has_tiny)                                        \
    {0,                                                                                \
     panel,                                                                            \
     panel,                                                                            \
     0,                                                                                \
     SR_NAME(dots, type, set),                                                         \
     SR_NAME(copy, word_, set),                                                        \
     SR_NAME(transpose, word_, set),                                                   \
     has_tiny}

static const sr_kernels SR_NAME(kernels, , SET)[] = {
    SR_ALL(float_, SET, SR_NAME(by_column, float_, SET)),
    SR_ALL(double_, SET, SR_NAME(by_column, double_, SET)),
    SR_ALL(word_, SET, 0),
    SR_ALL(long_, portable, 0),
    SR_OF_WORDS(SR_NAME(panel, bfloat_, SET), bfloat_, SET, 0),
    SR_OF_WORDS(SR_NAME(panel, byte_, SET), byte_, SET, 0),
};

#undef TARGET
#undef BYTES
#undef VECTORS
#undef SET
