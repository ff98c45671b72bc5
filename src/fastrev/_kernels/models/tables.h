/* The two kinds of table that Ranker keeps, as C sees them. tables.pyi describes both. */
#pragma once
#include "simd.h"

typedef struct {
    float score;
    int32_t index;
} HeapEntry;
#include "heap.h"

typedef struct {
    const int64_t *starts;  /* (n_sources + 1,) */
    const int32_t *targets; /* (n_links,) */
    const float *values;    /* (n_links, the number of columns) */
} LinksView;

/* The columns of each kind of link. */
enum { LIKING, AGE, DAY, HISTORY_COLUMNS };
enum { SHARED, WALK, CLOSE, LIKED, NEIGHBOUR_COLUMNS };
enum { WEIGHT, N_REVIEWS, KEYWORD_COLUMNS };

enum { WIDTH = 64, ROW = WIDTH / LANES }; /* the floats, and the vecs, in a row of Vectors */

typedef struct {
    const int8_t *codes; /* (n_rows, WIDTH), or NULL if every row is zero */
    const float *scales; /* (n_rows,) */
} VectorsView;

/* Write a row's codes as floats. They point the way that the row does, but have another length. */
INLINE void load_codes(vec *out, VectorsView table, int64_t row) {
    float *floats = (float *)out;
    if (!table.codes) {
        memset(floats, 0, WIDTH * sizeof(float));
        return;
    }
    const int8_t *restrict codes = table.codes + row * WIDTH;
    for (int k = 0; k < WIDTH; k++) floats[k] = codes[k];
}

INLINE void scale_row(vec *row, float scale) {
    for (int v = 0; v < ROW; v++) row[v] *= scale;
}

INLINE void add_row(vec *sum, const vec *row, float weight) {
    for (int v = 0; v < ROW; v++) sum[v] += weight * row[v];
}

INLINE float dot_rows(const vec *a, const vec *b) { return total(products(a, b, ROW))[0]; }

/* Give a row the length 1, unless it is zero. */
INLINE void normalise_row(vec *row) { scale_row(row, 1 / sqrtf(dot_rows(row, row) + 1e-12f)); }

INLINE void load_row(vec *out, VectorsView table, int64_t row) {
    load_codes(out, table, row);
    if (table.codes) scale_row(out, table.scales[row]);
}

INLINE void load_unit_row(vec *out, VectorsView table, int64_t row) {
    load_codes(out, table, row);
    if (table.codes) normalise_row(out);
}

/* Offer an entry to a heap that holds `size` of at most `most`, and return its new size. */
INLINE int64_t offer(HeapEntry *heap, int64_t size, int64_t most, float score, int32_t index) {
    const HeapEntry entry = {.score = score, .index = index};
    if (size == most) {
        if (weaker(heap[0], entry)) replace_weakest(heap, size, entry);
        return size;
    }
    heap[size++] = entry;
    if (size == most) heapify(heap, size);
    return size;
}

/* out[r] = the sum of weight * table[member] over the entries of row r of a CSR matrix. */
typedef struct {
    float *out; /* (n_rows, WIDTH), written */
    int64_t n_rows;
    LinksView members; /* with one column, the weight */
    VectorsView table;
} PoolJob;

INLINE double pool_body(PoolJob *job) {
    const LinksView members = job->members;
    for (int64_t r = 0; r < job->n_rows; r++) {
        vec sum[ROW] = {{0}};
        vec row[ROW];
        for (int64_t at = members.starts[r]; at < members.starts[r + 1]; at++) {
            const int32_t member = members.targets[at];
            load_codes(row, job->table, member);
            add_row(sum, row, members.values[at] * job->table.scales[member]);
        }
        memcpy(job->out + r * WIDTH, sum, sizeof sum);
    }
    return 0;
}
DISPATCH(pool, PoolJob)

/* out[r] = the cosine between the rows r and `row`. */
typedef struct {
    float *out; /* (n_rows,), written */
    int64_t n_rows;
    int64_t row;
    const int8_t *codes;
} CosinesJob;

INLINE double cosines_body(CosinesJob *job) {
    const int8_t *own = job->codes + job->row * WIDTH;
    int32_t own_square = 0;
    for (int k = 0; k < WIDTH; k++) own_square += own[k] * own[k];
    for (int64_t r = 0; r < job->n_rows; r++) {
        const int8_t *other = job->codes + r * WIDTH;
        int32_t product = 0;
        int32_t square = 0;
        for (int k = 0; k < WIDTH; k++) {
            product += own[k] * other[k];
            square += other[k] * other[k];
        }
        job->out[r] = product / sqrtf((float)own_square * square + 1e-12f);
    }
    return 0;
}
DISPATCH(cosines, CosinesJob)
