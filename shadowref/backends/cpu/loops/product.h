/* What the kernels of tile.h and dots.h are given. Steps and offsets count elements. */
#ifndef SHADOWREF_PRODUCT_H
#define SHADOWREF_PRODUCT_H
#include <stdint.h>

#include "format.h"

/* c += a @ b, where row k of b starts at b_offsets[k].

   So rows may overlap: a convolution's are its image, shifted by one tap each. Columns
   are read and written in whole vectors, so b and c need room for up to 15 more. */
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

/* Something to do to each sum before it is stored, with one element of a matrix. */
enum { SR_ADD, SR_SUBTRACT, SR_MULTIPLY };
enum { SR_MAX_STEPS = 5 };
typedef struct {
    int operation;
    const char* values;
    intptr_t row_step;
} sr_step;

/* c = start + a @ b, where b is one *panel*: a few vectors of columns, term after term.

   A row of a is some *runs* of adjacent terms. In a convolution, that row is a pixel's
   window, and each row of the window is a run. In a plain product there is one run.
   b is read in whole vectors, but nothing past the columns of c is touched. */
typedef struct {
    intptr_t rows, columns, runs, run_terms;
    const char* a;
    const intptr_t* a_rows; /* where each row starts, or NULL to use the step */
    intptr_t a_row_step;
    const intptr_t* a_runs; /* where each run starts in a row */
    const char* b;
    intptr_t b_term_step;
    char* c;
    intptr_t c_row_step;
    const char* start; /* c itself, a bias whose step is 0, or NULL for zeros */
    intptr_t start_row_step;
    const char* ahead; /* the next panel, which is fetched meanwhile */
    intptr_t ahead_bytes;
    intptr_t step_count;
    sr_step steps[SR_MAX_STEPS];
    const char *low, *high; /* the limits that c is clipped to, or both NULL */
    int a_has_tiny;         /* the answer of sr_kernels.has_tiny for a */
} sr_panel;

typedef void (*sr_multiply_panel)(const sr_panel*);

/* c = a @ b.T, where the terms of both lie side by side. Nothing else is touched. */
typedef struct {
    intptr_t rows, terms, columns;
    const char* a;
    intptr_t a_row_step;
    const char* b;
    intptr_t b_row_step;
    char* c;
    intptr_t c_row_step, c_column_step;
    int adds; /* to c */
} sr_dots;

typedef void (*sr_multiply_dots)(const sr_dots*);

/* Copies a matrix whose rows are `pitch` apart, as it is or transposed. */
typedef void (*sr_pack)(
    char* out, intptr_t out_pitch, const char* src, intptr_t pitch, intptr_t rows,
    intptr_t columns
);

/* The kernels for one element type and one instruction set. */
typedef struct {
    sr_multiply multiply;
    sr_multiply_panel panel;
    /* The same, but b is a few whole rows of a matrix, which it streams through. */
    sr_multiply_panel in_place;
    /* The same, but a has a column for each of c's, as in a depthwise convolution. */
    sr_multiply_panel by_column;
    sr_multiply_dots dots;
    sr_pack copy, transpose;
    /* Says if a block has numbers so small that the bfloat16 instruction would take
     * them, or their products, for 0. NULL if this kernel never does. */
    int (*has_tiny)(const char* a, intptr_t pitch, intptr_t rows, intptr_t columns);
} sr_kernels;

/* A matrix of codes in 32-bit words, and their scales and zero points as floats. */
typedef struct {
    sr_format format;
    intptr_t per_word, block_words; /* codes in a word, and words to a scale */
    intptr_t rows, count;           /* of words in a row */
    const char* words;
    intptr_t pitch;
    char *scales, *zeros; /* the zero points may be NULL */
    intptr_t scales_pitch;
} sr_coded;

/* The kernels of decoding.h for one instruction set. */
typedef struct {
    void (*dots)(const sr_coded*, const float* x, intptr_t x_pitch, float* out);
    void (*panel)(const sr_coded*, intptr_t first, intptr_t end, float* out);
} sr_decoders;
#endif
