/* A width-3 convolution with max-pooling, and sums of word vectors, over packed documents.

   The documents lie end to end in `words`, with two zeros before, between and after them. Word 0
   has a zero vector, so windows run over a document's edges with no test. */
#pragma once
#include "simd.h"

enum { WIDTH = 3, USUAL_VECTORS = 8, DOCUMENTS_AT_ONCE = 16 };

typedef struct {
    const int32_t *words;
    const int64_t *starts; /* document d fills starts[d] up to starts[d + 1] - 2 */
    int64_t n_documents, n_words, depth;
    const float *vectors; /* (n_words, depth) */
} Packed;

/* Filters, maxima and winners are columns of arrays that are `stride` wide. */
typedef struct {
    Packed text;
    int64_t stride;
    const float *filters; /* (depth, WIDTH, stride) */
    float *scratch;       /* (depth + n_words + LANES, WIDTH, the slab's width) */
    float *best;          /* (n_documents, stride) */
    int32_t *winners;     /* likewise: where the best window starts in `words` */
} SlabJob;

INLINE void narrow_keep_best(vec *best, ivec *winner, vec window, ivec position) {
    /* Positions only rise, so the latest improvement is the largest marked position. */
    ivec marked = position & (window > *best), at = *winner;
    vec top = *best;
    for (int lane = 0; lane < LANES; lane++) {
        at[lane] = marked[lane] > at[lane] ? marked[lane] : at[lane];
        top[lane] = window[lane] > top[lane] ? window[lane] : top[lane];
    }
    *best = top, *winner = at;
}

#define NAME(name) narrow_##name
#define SLAB 8
#define SLAB_TARGET
#include "slab.h"
INLINE double pool_slab_body(SlabJob *job) { return narrow_pool(job); }
DISPATCH(pool_slab, SlabJob)

#ifdef __x86_64__
#include <immintrin.h>
#define NAME(name) wide_##name
#define SLAB 16
#define SLAB_TARGET __attribute__((target("avx512f")))
SLAB_TARGET INLINE void wide_keep_best(void *best, void *winner, __m512 window, __v16si position) {
    const __m512 top = _mm512_loadu_ps(best);
    const __mmask16 better = _mm512_cmp_ps_mask(window, top, _CMP_GT_OQ);
    _mm512_storeu_ps(best, _mm512_max_ps(window, top));
    _mm512_storeu_si512(winner, _mm512_mask_mov_epi32(_mm512_loadu_si512(winner), better, (__m512i)position));
}
#include "slab.h"
__attribute__((target("avx512f"))) static void pool_wide_slab(SlabJob *job) {
    unsigned mode = flush_subnormals();
    wide_pool(job);
    restore_float_mode(mode);
}
#else
static void pool_wide_slab(SlabJob *job) { (void)job; }
#endif

/* A row that is no whole number of vectors ends with one that overlaps the last. */
INLINE void add_scaled(float *restrict out, float scale, const float *restrict row, int64_t depth) {
    if (depth < LANES) {
        for (int64_t k = 0; k < depth; k++) out[k] += scale * row[k];
        return;
    }
    const int64_t end = depth - LANES;
    const vec last = *(vec *)(out + end) + scale * *(const vec *)(row + end);
    for (int64_t k = 0; k < end; k += LANES) *(vec *)(out + k) += scale * *(const vec *)(row + k);
    *(vec *)(out + end) = last;
}

typedef struct {
    Packed text;
    int64_t first, last, n_filters;
    const float *gradient;  /* (n_documents, n_filters) */
    const int32_t *winners; /* likewise */
    const float *filters;   /* (n_filters, WIDTH, depth), or NULL for the filters' own gradient */
    float *out;
} BackwardJob;

/* For word vectors of the usual depth, whose sums over a few documents stay in registers. */
INLINE void usual_filter_gradient(const BackwardJob *job) {
    const vec *vectors = (const vec *)job->text.vectors;
    for (int64_t from = 0; from < job->text.n_documents; from += DOCUMENTS_AT_ONCE) {
        const int64_t left = job->text.n_documents - from, n = left < DOCUMENTS_AT_ONCE ? left : DOCUMENTS_AT_ONCE;
        for (int64_t place = job->first * WIDTH; place < job->last * WIDTH; place++) {
            vec sums[USUAL_VECTORS], *out = (vec *)job->out + place * USUAL_VECTORS;
            for (int v = 0; v < USUAL_VECTORS; v++) sums[v] = out[v];
            for (int64_t d = 0, at = from * job->n_filters + place / WIDTH; d < n; d++, at += job->n_filters) {
                const int64_t word = job->text.words[job->winners[at] + place % WIDTH];
                for (int v = 0; v < USUAL_VECTORS; v++) sums[v] += job->gradient[at] * vectors[word * USUAL_VECTORS + v];
            }
            for (int v = 0; v < USUAL_VECTORS; v++) out[v] = sums[v];
        }
    }
}

/* Only each filter's winning window has a gradient. */
INLINE double pool_backward_body(BackwardJob *job) {
    const int64_t depth = job->text.depth;
    if (!job->filters && depth == USUAL_VECTORS * LANES) return usual_filter_gradient(job), 0;
    for (int64_t d = 0; d < job->text.n_documents; d++) {
        for (int64_t f = job->first; f < job->last; f++) {
            const float scale = job->gradient[d * job->n_filters + f];
            if (scale == 0) continue;
            const int32_t *window = job->text.words + job->winners[d * job->n_filters + f];
            for (int j = 0; j < WIDTH; j++) {
                const int64_t word = window[j] * depth, filter = (f * WIDTH + j) * depth;
                if (job->filters) add_scaled(job->out + word, scale, job->filters + filter, depth);
                else add_scaled(job->out + filter, scale, job->text.vectors + word, depth);
            }
        }
    }
    return 0;
}
DISPATCH(pool_backward, BackwardJob)

typedef struct {
    Packed text;
    const float *gradient; /* (n_documents, depth), or NULL to sum the vectors */
    float *out;
} BagJob;

INLINE double add_bags_body(BagJob *job) {
    const int64_t depth = job->text.depth;
    for (int64_t d = 0; d < job->text.n_documents; d++) {
        const int64_t start = job->text.starts[d], stop = job->text.starts[d + 1] - 2;
        if (!job->gradient && depth >= LANES) {
            for (int64_t k = 0; k < depth; k += LANES) {
                const int64_t at = k < depth - LANES ? k : depth - LANES;
                vec sum = {0};
                for (int64_t t = start; t < stop; t++)
                    sum += *(const vec *)(job->text.vectors + job->text.words[t] * depth + at);
                *(vec *)(job->out + d * depth + at) = sum;
            }
            continue;
        }
        for (int64_t t = start; t < stop; t++) {
            const int64_t word = job->text.words[t] * depth;
            if (job->gradient) add_scaled(job->out + word, 1, job->gradient + d * depth, depth);
            else add_scaled(job->out + d * depth, 1, job->text.vectors + word, depth);
        }
    }
    return 0;
}
DISPATCH(add_bags, BagJob)

typedef struct {
    Packed text;
    const int64_t *slots; /* (n_rows, n_slots) documents, or -1 */
    const float *probes;  /* (n_rows, length, depth) */
    int64_t n_rows, n_slots, length;
    float *out;
} AlignJob;

/* For each slot, the sum over positions t of probes[row, t] . the vector of its word t. */
INLINE double align_words_body(AlignJob *job) {
    const int64_t depth = job->text.depth;
    for (int64_t slot = 0; slot < job->n_rows * job->n_slots; slot++) {
        const int64_t d = job->slots[slot];
        if (d < 0) continue;
        const int64_t start = job->text.starts[d], length = job->text.starts[d + 1] - 2 - start;
        vec sum = {0};
        float rest = 0;
        for (int64_t t = 0; t < length && t < job->length; t++) {
            const float *word = job->text.vectors + job->text.words[start + t] * depth;
            const float *probe = job->probes + (slot / job->n_slots * job->length + t) * depth;
            vec part = {0};
            int64_t k = 0;
            for (; k + LANES <= depth; k += LANES)
                part += *(const vec *)(word + k) * *(const vec *)(probe + k);
            if (depth < LANES) {
                for (; k < depth; k++) rest += word[k] * probe[k];
            } else {
                vec last = *(const vec *)(word + depth - LANES) * *(const vec *)(probe + depth - LANES);
                part += keep_where(LANE_INDEX >= (int32_t)(LANES - depth + k), last);
            }
            sum += part;
        }
        job->out[slot] = total(sum)[0] + rest;
    }
    return 0;
}
DISPATCH(align_words, AlignJob)
