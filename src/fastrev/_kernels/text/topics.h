/* Draws a topic z for every token of a bag of words, with P(z = k) in proportion to
   theta[document, k] * phi[word, k].

   The draw is by inversion. With c[k] for the running sum of those weights, and u uniform below
   their total, z is the first k at which c[k] > u. So z > k exactly where c[k] <= u, and one
   vector comparison updates the tail counts, the numbers of tokens with z > k, for every k. The
   caller gets the count of each topic from their differences. */
#pragma once
#include "random.h"

/* An entry of a bag holds a word above its COUNT_BITS lowest bits, and a count in those. A word
   with a count above MAX_COUNT has several entries. */
enum { COUNT_BITS = 8, MAX_COUNT = (1 << COUNT_BITS) - 1 };

typedef struct {
    const uint32_t *entries; /* the documents' bags, end to end */
    const int64_t *offsets;  /* (n_documents + 1,): where each bag starts */
    int64_t n_documents;
    int64_t first_document;  /* its number in the whole corpus, which keys the random streams */
    const float *theta;      /* (n_documents, vectors, LANES) */
    const float *phi;        /* (n_words, vectors, LANES) */
    int32_t *document_tails; /* like theta, added to */
    int32_t *word_tails;     /* like phi, added to */
    int vectors;
    uint64_t seed;
} TopicJob;

INLINE double draw(const TopicJob *job, int vectors) {
    vec cumulative[MAX_VECTORS];
    ivec tails[MAX_VECTORS];
    for (int64_t d = 0; d < job->n_documents; d++) {
        const vec *theta = (const vec *)job->theta + d * vectors;
        ivec *document_tails = (ivec *)job->document_tails + d * vectors;
        uint64_t stream = open_stream(job->seed, job->first_document + d);
        const uint32_t *first = job->entries + job->offsets[d];
        const uint32_t *end = job->entries + job->offsets[d + 1];
        for (const uint32_t *entry = first; entry < end; entry++) {
            const int64_t word = *entry >> COUNT_BITS;
            const vec *phi = (const vec *)job->phi + word * vectors;
            ivec *word_tails = (ivec *)job->word_tails + word * vectors;

            vec mass = {0}; /* the sum of the weights so far, in every lane */
            for (int v = 0; v < vectors; v++) {
                cumulative[v] = mass + running_sum(theta[v] * phi[v]);
                mass = SHUFFLE(cumulative[v], cumulative[v], 7, 7, 7, 7, 7, 7, 7, 7);
                tails[v] = (ivec){0};
            }
            for (int32_t n_left = *entry & MAX_COUNT; n_left > 0; n_left--) {
                const vec u = mass * unit_interval(next_bits(&stream));
                /* A comparison that holds is -1, so subtracting it counts the token. */
                for (int v = 0; v < vectors; v++) tails[v] -= cumulative[v] <= u;
            }
            for (int v = 0; v < vectors; v++) {
                document_tails[v] += tails[v];
                word_tails[v] += tails[v];
            }
        }
    }
    return 0;
}

INLINE double draw_topics_body(TopicJob *job) { RETURN_FOR_WIDTH(job->vectors, draw, job) }
DISPATCH(draw_topics, TopicJob)
