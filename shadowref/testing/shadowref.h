/* shadowref.h: lets `shadowref check --exec` test a kernel in C, C++ or CUDA.
 *
 *     while (sr_next_case()) {
 *         sr_array src = sr_get("src", "float32"), out = sr_get("out", "float32");
 *         my_kernel((float*)src.data, (float*)out.data, src.size, sr_int("axis", 0));
 *     }
 *
 * Include it in one source file. Cases come on standard input and results leave on
 * standard output. Whatever the program prints goes to standard error instead. */

#ifndef SHADOWREF_H
#define SHADOWREF_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SR_MAX_AXES = 32, SR_MAX_ITEMS = 64, SR_ALIGNMENT = 64 };

typedef struct {
    void* data; /* the first element */
    int64_t size;
    int ndim;
    int64_t shape[SR_MAX_AXES];
    int64_t strides[SR_MAX_AXES]; /* in elements */
    char dtype[16];               /* NumPy's name for it, such as "float32" */
} sr_array;

/* Send the results of the last case, and read the next. Returns 0 at the end. */
static inline int sr_next_case(void);
/* An operand, or "out". A tuple of results is "out0", "out1" and so on.
 * The check ends with an error unless the array has `dtype`. NULL accepts any.
 * A code of 4 bits, such as "int4", is in the low half of a byte of its own. */
static inline sr_array sr_get(const char* name, const char* dtype);
/* A number, or one item of a list such as a (y, x) pair. For a number, `place` is 0. */
static inline int64_t sr_int(const char* name, int place);
static inline double sr_float(const char* name, int place);
/* A word, such as the name of a reducer. */
static inline const char* sr_text(const char* name);
/* Decline this case, which is then counted and not compared. */
static inline void sr_unsupported(const char* why);

/* The rest is private. */

typedef struct {
    char name[128];
    sr_array array;
    char *allocation, *memory;
    size_t bytes;
} sr_item_;

static sr_item_ sr_items_[SR_MAX_ITEMS];
static int sr_count_, sr_pipe_ = -1;
static char sr_declined_[256];

static inline void sr_write_(const void* data, size_t bytes) {
    for (const char* next = (const char*)data; bytes;) {
        ssize_t written = write(sr_pipe_, next, bytes);
        if (written < 0) exit(1);
        next += written;
        bytes -= (size_t)written;
    }
}

static inline void sr_fail_(const char* name, const char* problem, const char* detail) {
    char line[512];
    snprintf(line, sizeof line, "error %.128s %.128s%.128s\n", name, problem, detail);
    sr_write_(line, strlen(line));
    exit(2);
}

static inline long long sr_read_number_(void) {
    long long number = 0;
    if (scanf("%lld", &number) != 1) sr_fail_("the case", "is cut short", "");
    return number;
}

static inline void sr_read_item_(sr_item_* item) {
    sr_array* array = &item->array;
    if (scanf("%127s %15s", item->name, array->dtype) != 2) exit(2);
    size_t bytes = (size_t)sr_read_number_(), offset = (size_t)sr_read_number_();
    array->ndim = (int)sr_read_number_();
    array->size = 1;
    for (int a = 0; a < array->ndim; a++)
        array->size *= array->shape[a] = sr_read_number_();
    for (int a = 0; a < array->ndim; a++) array->strides[a] = sr_read_number_();
    getchar(); /* the end of the line */
    /* The same size keeps the same address, so that state keyed on a pointer shows. */
    if (!item->allocation || bytes != item->bytes) {
        free(item->allocation);
        item->allocation = (char*)malloc(bytes + SR_ALIGNMENT);
        if (!item->allocation) sr_fail_(item->name, "does not fit in memory", "");
        item->memory = item->allocation + -(uintptr_t)item->allocation % SR_ALIGNMENT;
        item->bytes = bytes;
    }
    if (fread(item->memory, 1, bytes, stdin) != bytes) exit(2);
    array->data = item->memory + offset;
}

static inline void sr_answer_(void) {
    if (sr_declined_[0]) {
        sr_write_(sr_declined_, strlen(sr_declined_));
        sr_declined_[0] = 0;
        return;
    }
    sr_write_("done\n", 5);
    for (int i = 0; i < sr_count_; i++)
        sr_write_(sr_items_[i].memory, sr_items_[i].bytes);
}

static inline int sr_next_case(void) {
    if (sr_pipe_ < 0) {
        const char* greeting = "shadowref 1\n";
        sr_pipe_ = dup(STDOUT_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        sr_write_(greeting, strlen(greeting));
    } else {
        sr_answer_();
    }
    if (scanf("%d", &sr_count_) != 1) return 0;
    if (sr_count_ > SR_MAX_ITEMS) sr_fail_("the case", "has too many arguments", "");
    for (int i = 0; i < sr_count_; i++) sr_read_item_(&sr_items_[i]);
    return 1;
}

static inline sr_array sr_get(const char* name, const char* dtype) {
    int i = 0;
    while (i < sr_count_ && strcmp(sr_items_[i].name, name) != 0) i++;
    if (i == sr_count_) sr_fail_(name, "is no argument: see `shadowref specs`", "");
    sr_array array = sr_items_[i].array;
    if (dtype && strcmp(dtype, array.dtype) != 0) {
        sr_fail_(name, "needs a pin, for it came with another dtype: ", array.dtype);
    }
    return array;
}

static inline const void* sr_number_(const char* name, const char* dtype, int place) {
    sr_array array = sr_get(name, dtype);
    if (place < 0 || place >= array.size) sr_fail_(name, "has too few items", "");
    return (const int64_t*)array.data + place;
}

static inline int64_t sr_int(const char* name, int place) {
    return *(const int64_t*)sr_number_(name, "int64", place);
}

static inline double sr_float(const char* name, int place) {
    if (strcmp(sr_get(name, NULL).dtype, "int64") == 0)
        return (double)sr_int(name, place);
    return *(const double*)sr_number_(name, "float64", place);
}

static inline const char* sr_text(const char* name) {
    return (const char*)sr_get(name, "text").data;
}

static inline void sr_unsupported(const char* why) {
    int length = (int)strcspn(why, "\n");
    if (length > 200) length = 200;
    snprintf(sr_declined_, sizeof sr_declined_, "unsupported %.*s\n", length, why);
}

#endif
