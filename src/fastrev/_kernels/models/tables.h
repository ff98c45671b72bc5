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

/* Fill a heap with the `most` highest of the scores above zero, and return its size.

   Offers are slow and counting is quick. So bisection first finds a floor that few others pass.
   It runs over the floats' bits, which are in the same order as positive floats are. */
INLINE int64_t keep_best(HeapEntry *heap, int64_t most, const float *scores,
                         const int32_t *indexes, int64_t n) {
    union { float value; int32_t bits; } floor = {0}, too_high = {INFINITY}, middle;
    for (int64_t n_passing = n; n_passing > most + 2 && too_high.bits - floor.bits > 1;) {
        middle.bits = floor.bits + (too_high.bits - floor.bits) / 2;
        int32_t count = 0;
        for (int64_t k = 0; k < n; k++) count += scores[k] > middle.value;
        n_passing = count < most ? n_passing : count;
        *(count < most ? &too_high : &floor) = middle;
    }
    int64_t size = 0;
    for (int64_t k = 0; k < n; k++)
        if (scores[k] > floor.value) size = offer(heap, size, most, scores[k], indexes[k]);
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

/* out[r] = max(floor, weight * the product of the rows r and `row`). */
typedef struct {
    float *out; /* (n_rows,), written */
    int64_t n_rows;
    int64_t row;
    float weight;
    float floor;
    VectorsView table;
} ProductsJob;

INLINE double row_products_body(ProductsJob *job) {
    const VectorsView table = job->table;
    /* In 16 bits, compilers multiply and add pairs of these in one instruction. */
    int16_t own[WIDTH];
    for (int k = 0; k < WIDTH; k++) own[k] = table.codes[job->row * WIDTH + k];
    const float scale = job->weight * table.scales[job->row];
    const float floor = job->floor;
    for (int64_t r = 0; r < job->n_rows; r++) {
        const int8_t *other = table.codes + r * WIDTH;
        int32_t sum = 0;
        for (int k = 0; k < WIDTH; k++) sum += own[k] * (int16_t)other[k];
        job->out[r] = sum;
    }
    for (int64_t r = 0; r < job->n_rows; r++) {
        const float product = job->out[r] * scale * table.scales[r];
        job->out[r] = product > floor ? product : floor;
    }
    return 0;
}
DISPATCH(row_products, ProductsJob)
