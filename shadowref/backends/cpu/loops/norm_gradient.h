/* The two vector loops of a norm's gradient. expr/layers/norm_grad/fast.pyx calls them.

   A vector has 64 bytes on every processor, so every processor gives the same bits.
   `step` is a literal: 1 if each element is a channel, and 0 if they share one. Memory
   would stand idle during the arithmetic, so each loop fetches what is `ahead`. */
#ifndef T
#include <stdint.h>

#include "simd.h"

/* With d = x - mean and g = grad * weight, the sums of d, d * d, g and g * d. */
typedef struct {
    double mean, distances, squares, plain, product;
} sr_row_sums;

/* Then standard = (x - mean) * scale, and at_x = (g - shift - standard * slope) *
 * scale.
 */
typedef struct {
    double mean, scale, shift, slope;
} sr_row;

#define T float
#define NAMED(name) sr_##name##32
#include "norm_gradient.h"
#define T double
#define NAMED(name) sr_##name##64
#include "norm_gradient.h"
#else

typedef T NAMED(lanes) __attribute__((vector_size(64), aligned(sizeof(T)), may_alias));
#define LANES ((intptr_t)(64 / sizeof(T)))
#define AT(address) (*(NAMED(lanes)*)(address))
#define INLINE static inline __attribute__((always_inline))

/* Adds the two halves of a vector, and then of that half, which takes few steps. */
INLINE T NAMED(total)(const NAMED(lanes) * v) {
    T lane[LANES / 2];
    for (int i = 0; i < LANES / 2; i++) lane[i] = (*v)[i] + (*v)[i + LANES / 2];
    for (int i = 0; i < LANES / 2 - 4; i++) lane[i] += lane[i + 4];
    return (lane[0] + lane[2]) + (lane[1] + lane[3]);
}

INLINE void NAMED(add_to_row)(
    sr_row_sums* row, const T* x, const T* grad, const T* weight, int step, intptr_t n,
    intptr_t ahead
) {
    const T mean = row->mean, w = weight[0];
    NAMED(lanes) sums[4] = {0};
    intptr_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        __builtin_prefetch(x + i + ahead, 0, SR_TO_L2);
        NAMED(lanes) d = AT(x + i) - mean;
        NAMED(lanes) g = step ? AT(grad + i) * AT(weight + i) : AT(grad + i) * w;
        sums[0] += d, sums[1] += d * d, sums[2] += g, sums[3] += g * d;
    }
    T totals[4];
    for (int k = 0; k < 4; k++) totals[k] = NAMED(total)(sums + k);
    for (; i < n; i++) {
        T d = x[i] - mean, g = grad[i] * weight[i * step];
        totals[0] += d, totals[1] += d * d, totals[2] += g, totals[3] += g * d;
    }
    row->distances += totals[0], row->squares += totals[1];
    row->plain += totals[2], row->product += totals[3];
}

/* Writes the gradient at x, and adds to those at the weight and at the bias. */
INLINE void NAMED(finish_row)(
    const sr_row* row, const T* x, const T* grad, const T* weight, int step, intptr_t n,
    intptr_t ahead, T* at_x, T* at_weight, T* at_bias
) {
    /* The mean in two parts, since one float may not tell the elements from it. */
    const T high = row->mean, low = row->mean - high, w = weight[0];
    const T scale = row->scale, shift = row->shift, slope = row->slope;
    NAMED(lanes) by_weight = {0}, by_bias = {0};
    intptr_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        __builtin_prefetch(grad + i + ahead, 0, SR_TO_L2);
        __builtin_prefetch(at_x + i + ahead, 0, SR_TO_L2);
        NAMED(lanes) standard = (AT(x + i) - high - low) * scale, given = AT(grad + i);
        NAMED(lanes) g = step ? given * AT(weight + i) : given * w;
        AT(at_x + i) = (g - shift - standard * slope) * scale;
        if (step) AT(at_weight + i) += given * standard, AT(at_bias + i) += given;
        else by_weight += given * standard, by_bias += given;
    }
    if (!step)
        *at_weight += NAMED(total)(&by_weight), *at_bias += NAMED(total)(&by_bias);
    for (; i < n; i++) {
        T standard = (x[i] - high - low) * scale, given = grad[i];
        at_x[i] = (given * weight[i * step] - shift - standard * slope) * scale;
        at_weight[i * step] += given * standard, at_bias[i * step] += given;
    }
}

#undef T
#undef NAMED
#undef LANES
#undef AT
#undef INLINE
#endif
