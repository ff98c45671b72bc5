/* A width-3 convolution with max-pooling, and sums of word vectors, over packed documents.

   The documents lie end to end in `words`, with GAP zeros before, between and after them. Word 0
   has a zero vector, so windows run over a document's edges with no test.

   With x for the word vectors and F for the filters, the window that starts at position t has

       response[t, f] = sum over j < WIDTH of F[f, j] . x[words[t + j]]

   A filter's winner in a document is the first window at which its response is largest. */
#pragma once
#include "simd.h"

enum {
    WIDTH = 3,       /* words in a window */
    GAP = WIDTH - 1, /* zeros between two documents */
    WORDS_AHEAD = 24, /* a word's row is fetched this many words before its turn */
    FLOATS_PER_CACHE_LINE = 16,
};

typedef struct {
    const int32_t *words;  /* (starts[n_documents] + WORDS_AHEAD,) rows of `vectors` */
    const int64_t *starts; /* (n_documents + 1,) document d ends GAP before starts[d + 1] */
    int64_t n_documents;
    int64_t n_words;       /* the distinct words of the batch, and word 0 */
    int64_t depth;         /* the length of a word vector */
    const float *vectors;  /* (n_words, depth) x */
} Packed;

/* The position after the last word of document d. */
INLINE int64_t document_end(const Packed *text, int64_t d) { return text->starts[d + 1] - GAP; }

/* Start to load a row of floats, which need not begin a cache line. Long texts have more distinct
   words than the nearer caches hold. */
INLINE void prefetch_floats(const float *row, int64_t length) {
    for (int64_t k = 0; k < length; k += FLOATS_PER_CACHE_LINE) __builtin_prefetch(row + k);
    __builtin_prefetch(row + length - 1);
}

/* out += scale * row. A row that is no whole number of vectors ends with one that overlaps the
   one before, so that last vector is computed first and stored last. */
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

/* ---- Convolution and pooling ---- */

/* A slab is as many filters as one register holds: 8, or 16 with AVX-512. The pointers below are
   at the slab's first column, in arrays that have a column for each filter. */
typedef struct {
    Packed text;
    int64_t stride;       /* the number of those columns */
    const float *filters; /* (depth, WIDTH, stride) F */
    float *scratch;       /* (depth + n_words + LANES, WIDTH, the slab's width) written */
    float *best;          /* (n_documents, stride) written: the largest responses */
    int32_t *winners;     /* (n_documents, stride) written: where each winner starts in `words` */
} SlabJob;

/* Where `response` beats `best`, take it and its position. */
INLINE void narrow_keep_best(vec *best, ivec *winner, vec response, ivec position) {
    /* Positions only rise, so the latest improvement is the largest marked position. */
    const ivec marked = position & (response > *best);
    ivec at = *winner;
    vec top = *best;
    RAISE_TO(at, marked);
    RAISE_TO(top, response);
    *best = top;
    *winner = at;
}

typedef vec narrow_floats;
typedef ivec narrow_ints;
#define NAME(name) narrow_##name
#define SLAB 8
#define SLAB_TARGET
#include "slab.h"
INLINE double pool_slab_body(SlabJob *job, int most_sums) { return narrow_pool(job, most_sums); }
DISPATCH_TILED(pool_slab, SlabJob)

#if defined(__x86_64__) && !defined(IN_HALVES)
#include <immintrin.h>
#define AVX512_TARGET __attribute__((target("avx512f")))

/* The same as narrow_keep_best, for 16 filters. */
AVX512_TARGET INLINE void wide_keep_best(
    void *best, void *winner, __m512 response, __v16si position
) {
    const __m512 top = _mm512_loadu_ps(best);
    const __m512i at = _mm512_loadu_si512(winner);
    const __mmask16 is_better = _mm512_cmp_ps_mask(response, top, _CMP_GT_OQ);
    _mm512_storeu_ps(best, _mm512_max_ps(response, top));
    _mm512_storeu_si512(winner, _mm512_mask_mov_epi32(at, is_better, (__m512i)position));
}

typedef float wide_floats __attribute__((vector_size(64), aligned(4), may_alias));
typedef int32_t wide_ints __attribute__((vector_size(64), aligned(4), may_alias));
#define NAME(name) wide_##name
#define SLAB 16
#define SLAB_TARGET AVX512_TARGET
#include "slab.h"
AVX512_TARGET static void pool_wide_slab(SlabJob *job) {
    const unsigned mode = flush_subnormals();
    wide_pool(job, 2 * MOST_SUMS_IN_AVX2); /* it has twice as many registers */
    restore_float_mode(mode);
}
#else /* Other processors, and the baseline kernels, never call it. */
static void pool_wide_slab(SlabJob *job) { (void)job; }
#endif

/* ---- The gradients of pooling. Only each filter's winning window has one. ---- */

typedef struct {
    Packed text;
    int64_t first_filter;   /* this job takes the filters from first_filter */
    int64_t end_filter;     /* up to end_filter */
    int64_t n_filters;
    const float *gradient;  /* (n_documents, n_filters) g, the slope in each largest response */
    const int32_t *winners; /* (n_documents, n_filters) */
    const float *filters;   /* (n_filters, WIDTH, depth) F. Only the vectors' gradient reads it. */
    float *out;             /* added to: the gradient in F, or the gradient in x */
} BackwardJob;

enum {
    USUAL_VECTORS = 8, /* the default word vectors are 64 floats long */
    DOCUMENTS_AT_ONCE = 16,
};

/* The filters' gradient at the usual depth, where sums over a few documents stay in registers. */
INLINE void add_usual_filter_gradient(const BackwardJob *job) {
    const vec *vectors = (const vec *)job->text.vectors;
    for (int64_t from = 0; from < job->text.n_documents; from += DOCUMENTS_AT_ONCE) {
        const int64_t n_left = job->text.n_documents - from;
        const int64_t n = n_left < DOCUMENTS_AT_ONCE ? n_left : DOCUMENTS_AT_ONCE;
        for (int64_t row = job->first_filter * WIDTH; row < job->end_filter * WIDTH; row++) {
            const int64_t f = row / WIDTH;
            const int64_t j = row % WIDTH;
            vec *out = (vec *)job->out + row * USUAL_VECTORS;
            vec sums[USUAL_VECTORS];
            for (int v = 0; v < USUAL_VECTORS; v++) sums[v] = out[v];
            for (int64_t d = from; d < from + n; d++) {
                const int64_t at = d * job->n_filters + f;
                const int64_t word = job->text.words[job->winners[at] + j];
                const vec *x = vectors + word * USUAL_VECTORS;
                for (int v = 0; v < USUAL_VECTORS; v++) sums[v] += job->gradient[at] * x[v];
            }
            for (int v = 0; v < USUAL_VECTORS; v++) out[v] = sums[v];
        }
    }
}

/* Visit word j of the winner of filter f in each document d. With w for that word,

       for the filters:  out[f, j] += g[d, f] * x[w]
       for the vectors:  out[w]    += g[d, f] * F[f, j] */
INLINE void add_winners_gradient(const BackwardJob *job, int for_filters) {
    const int64_t depth = job->text.depth;
    for (int64_t d = 0; d < job->text.n_documents; d++) {
        for (int64_t f = job->first_filter; f < job->end_filter; f++) {
            const float g = job->gradient[d * job->n_filters + f];
            if (g == 0) continue;
            const int32_t *window = job->text.words + job->winners[d * job->n_filters + f];
            for (int j = 0; j < WIDTH; j++) {
                const int64_t word = window[j] * depth;
                const int64_t filter = (f * WIDTH + j) * depth;
                if (for_filters) add_scaled(job->out + filter, g, job->text.vectors + word, depth);
                else add_scaled(job->out + word, g, job->filters + filter, depth);
            }
        }
    }
}

INLINE double add_filter_gradient_body(BackwardJob *job) {
    if (job->text.depth == USUAL_VECTORS * LANES) add_usual_filter_gradient(job);
    else add_winners_gradient(job, 1);
    return 0;
}
DISPATCH(add_filter_gradient, BackwardJob)

INLINE double add_vector_gradient_body(BackwardJob *job) {
    add_winners_gradient(job, 0);
    return 0;
}
DISPATCH(add_vector_gradient, BackwardJob)

/* ---- Sums of word vectors ---- */

typedef struct {
    Packed text;
    const float *gradient; /* (n_documents, depth) the slope in each sum; for the gradient only */
    float *out;            /* zeros, written: (n_documents, depth), or like x for the gradient */
} SumJob;

enum { MPCN_DEPTH = 50 }; /* the default length of the word vectors that are summed */

/* The sums for one document, at that depth, where they all stay in registers. */
INLINE void sum_whole_rows(const Packed *text, int64_t d, float *out) {
    enum { N_VECTORS = (MPCN_DEPTH + LANES - 1) / LANES, LAST = MPCN_DEPTH - LANES };
    vec sums[N_VECTORS] = {{0}};
    for (int64_t t = text->starts[d]; t < document_end(text, d); t++) {
        const int64_t later = text->words[t + WORDS_AHEAD];
        prefetch_floats(text->vectors + later * MPCN_DEPTH, MPCN_DEPTH);
        const float *x = text->vectors + (int64_t)text->words[t] * MPCN_DEPTH;
        for (int v = 0; v < N_VECTORS; v++)
            sums[v] += *(const vec *)(x + (v * LANES < LAST ? v * LANES : LAST));
    }
    for (int v = 0; v < N_VECTORS; v++)
        *(vec *)(out + (v * LANES < LAST ? v * LANES : LAST)) = sums[v];
}

/* out[d] = the sum of x[w] over the words w of document d. */
INLINE double sum_words_body(SumJob *job) {
    const int64_t depth = job->text.depth;
    const int32_t *words = job->text.words;
    const float *vectors = job->text.vectors;
    for (int64_t d = 0; d < job->text.n_documents; d++) {
        const int64_t start = job->text.starts[d];
        const int64_t end = document_end(&job->text, d);
        float *out = job->out + d * depth;
        if (depth == MPCN_DEPTH) {
            sum_whole_rows(&job->text, d, out);
            continue;
        }
        if (depth < LANES) {
            for (int64_t t = start; t < end; t++)
                add_scaled(out, 1, vectors + words[t] * depth, depth);
            continue;
        }
        for (int64_t k = 0; k < depth; k += LANES) {
            const int64_t at = k < depth - LANES ? k : depth - LANES; /* the last may overlap */
            vec sum = {0};
            for (int64_t t = start; t < end; t++)
                sum += *(const vec *)(vectors + words[t] * depth + at);
            *(vec *)(out + at) = sum;
        }
    }
    return 0;
}
DISPATCH(sum_words, SumJob)

/* out[w] += gradient[d], for each word w of each document d. */
INLINE void add_sum_gradient_at_depth(const SumJob *job, const int64_t depth) {
    const int32_t *words = job->text.words;
    float *out = job->out;
    for (int64_t d = 0; d < job->text.n_documents; d++) {
        const int64_t end = document_end(&job->text, d);
        const float *gradient = job->gradient + d * depth;
        for (int64_t t = job->text.starts[d]; t < end; t++) {
            prefetch_floats(out + words[t + WORDS_AHEAD] * depth, depth);
            add_scaled(out + words[t] * depth, 1, gradient, depth);
        }
    }
}

INLINE double add_sum_gradient_body(SumJob *job) {
    if (job->text.depth == MPCN_DEPTH) add_sum_gradient_at_depth(job, MPCN_DEPTH);
    else add_sum_gradient_at_depth(job, job->text.depth);
    return 0;
}
DISPATCH(add_sum_gradient, SumJob)

/* ---- Products of documents with probes, position by position ---- */

typedef struct {
    Packed text;
    const int64_t *slots; /* (n_rows, n_slots) documents, or -1 for none */
    const float *probes;  /* (n_rows, length, depth) */
    int64_t n_rows;
    int64_t n_slots;
    int64_t length;
    float *out;           /* (n_rows, n_slots) written, except where the slot is -1 */
} AlignJob;

/* The sum over positions t of probes[t] . x[words[t]]. */
INLINE float aligned_product(
    const Packed *text, const int32_t *words, const float *probes, int64_t length
) {
    const int64_t depth = text->depth;
    vec sum = {0};
    float short_sum = 0; /* for a depth below one vector */
    for (int64_t t = 0; t < length; t++) {
        const float *x = text->vectors + words[t] * depth;
        const float *probe = probes + t * depth;
        vec part = {0};
        int64_t k = 0;
        for (; k + LANES <= depth; k += LANES)
            part += *(const vec *)(x + k) * *(const vec *)(probe + k);
        if (depth < LANES) {
            for (; k < depth; k++) short_sum += x[k] * probe[k];
        } else {
            /* The last vector overlaps the one before, whose lanes are already counted. */
            const int64_t end = depth - LANES;
            const vec last = *(const vec *)(x + end) * *(const vec *)(probe + end);
            part += keep_where(LANE_INDEX >= (int32_t)(k - end), last);
        }
        sum += part;
    }
    return total(sum)[0] + short_sum;
}

INLINE double align_words_body(AlignJob *job) {
    for (int64_t slot = 0; slot < job->n_rows * job->n_slots; slot++) {
        const int64_t d = job->slots[slot];
        if (d < 0) continue;
        const int64_t row = slot / job->n_slots;
        const int64_t start = job->text.starts[d];
        const int64_t n_words = document_end(&job->text, d) - start;
        const int64_t length = n_words < job->length ? n_words : job->length;
        const float *probes = job->probes + row * job->length * job->text.depth;
        job->out[slot] = aligned_product(&job->text, job->text.words + start, probes, length);
    }
    return 0;
}
DISPATCH(align_words, AlignJob)
