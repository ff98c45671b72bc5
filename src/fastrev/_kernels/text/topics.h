/* Draws a topic for every token of a bag of words. */
#pragma once
#include "random.h"

typedef struct {
    const uint32_t *pairs; /* a word times 256, plus its count */
    const int64_t *offsets;
    int64_t n_documents, first_key;
    const float *theta, *phi;
    /* Column k counts the tokens whose topic is above k: one comparison updates a whole row. */
    int32_t *document_tails, *word_tails;
    int vectors;
    uint64_t seed;
} TopicJob;

INLINE double draw(const TopicJob *job, int vectors) {
    vec cumulative[MAX_VECTORS];
    ivec tails[MAX_VECTORS];
    for (int64_t d = 0; d < job->n_documents; d++) {
        const vec *theta = (const vec *)job->theta + d * vectors;
        ivec *document = (ivec *)job->document_tails + d * vectors;
        uint64_t stream = open_stream(job->seed, job->first_key + d);
        const uint32_t *pair = job->pairs + job->offsets[d];
        for (const uint32_t *end = job->pairs + job->offsets[d + 1]; pair < end; pair++) {
            const vec *phi = (const vec *)job->phi + (int64_t)(*pair >> 8) * vectors;
            ivec *word = (ivec *)job->word_tails + (int64_t)(*pair >> 8) * vectors;
            vec mass = {0};
            for (int v = 0; v < vectors; v++) {
                cumulative[v] = mass + running_sum(theta[v] * phi[v]);
                mass = SHUFFLE(cumulative[v], cumulative[v], 7, 7, 7, 7, 7, 7, 7, 7);
                tails[v] = (ivec){0};
            }
            for (int32_t token = *pair & 255; token > 0; token--) {
                vec point = mass * unit_interval(next_bits(&stream));
                for (int v = 0; v < vectors; v++) tails[v] -= cumulative[v] <= point;
            }
            for (int v = 0; v < vectors; v++) {
                document[v] += tails[v];
                word[v] += tails[v];
            }
        }
    }
    return 0;
}

INLINE double draw_topics_body(TopicJob *job) { RETURN_FOR_WIDTH(job->vectors, draw, job) }
DISPATCH(draw_topics, TopicJob)
