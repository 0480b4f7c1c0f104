/* How to *decode* a format of 8 or 4 bits: to turn a code into a float. */
#ifndef SHADOWREF_FORMAT_H
#define SHADOWREF_FORMAT_H
#include <stdint.h>

typedef struct {
    int is_float;
    uint32_t sign, size_mask; /* the highest bit of a code, and those below it */

    /* An integer is (code ^ flip) - offset, which serves both signed and unsigned. */
    uint32_t flip;
    float offset;

    /* A float's size becomes a float32's as (size << dropped) + rebias. */
    int dropped;
    uint32_t rebias;
    float smallest_normal;
    /* A code that matches under this mask is infinite or NaN, and gets these bits. */
    uint32_t special_mask, special_code, special_bits;

    float values[16]; /* of the first codes, which with 4 bits are all */
} sr_format;
#endif
