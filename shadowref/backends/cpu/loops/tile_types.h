/* The kernels of one instruction set, SET, for each element type. */
#define SR_JOIN(name, type, set) sr_##name##_##type##set
#define SR_NAME(name, type, set) SR_JOIN(name, type, set)

#define T float
#define NAMED(name) SR_NAME(name, float_, SET)
#include "tile.h"
#define T double
#define NAMED(name) SR_NAME(name, double_, SET)
#include "tile.h"
#define T uint32_t
#define NAMED(name) SR_NAME(name, word_, SET)
#include "tile.h"
#if BYTES == 16 /* wider vectors do not multiply 64-bit integers any faster */
#define T uint64_t
#define NAMED(name) SR_NAME(name, long_, SET)
#include "tile.h"
#endif

#define SR_ALL(type, set, by_column)                                                   \
    {SR_NAME(multiply, type, set), SR_NAME(panel, type, set),                          \
     SR_NAME(in_place, type, set), by_column,                                          \
     SR_NAME(dots, type, set),     SR_NAME(copy, type, set),                           \
     SR_NAME(transpose, type, set)}

static const sr_kernels SR_NAME(kernels, , SET)[] = {
    SR_ALL(float_, SET, SR_NAME(by_column, float_, SET)),
    SR_ALL(double_, SET, SR_NAME(by_column, double_, SET)),
    SR_ALL(word_, SET, 0),
    SR_ALL(long_, portable, 0),
};

#undef TARGET
#undef BYTES
#undef VECTORS
#undef SET
