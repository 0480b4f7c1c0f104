/* c += a @ b. Steps and offsets count elements.

   Row k of b starts at b_offsets[k], so rows may overlap: a convolution's are its
   image, shifted by one tap each. Columns are read and written in whole vectors, so b
   and c need room for up to 15 more. */
#ifndef SHADOWREF_PRODUCT_H
#define SHADOWREF_PRODUCT_H
#include <stdint.h>

typedef struct {
    intptr_t rows, terms, columns;
    const char* a;
    intptr_t a_row_step, a_term_step;
    const char* b;
    const intptr_t* b_offsets;
    char* c;
    intptr_t c_row_step;
} sr_product;

typedef void (*sr_multiply)(const sr_product*);

/* c = a @ b.T, where the terms of both lie side by side. Nothing else is touched. */
typedef struct {
    intptr_t rows, terms, columns;
    const char* a;
    intptr_t a_row_step;
    const char* b;
    intptr_t b_row_step;
    char* c;
    intptr_t c_row_step, c_column_step;
} sr_dots;

typedef void (*sr_multiply_dots)(const sr_dots*);
#endif
