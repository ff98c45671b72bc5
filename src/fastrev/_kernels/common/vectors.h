/* One fused pass over long vectors. */
#pragma once
#include "simd.h"

typedef struct {
    float *out;
    const float *base, *step, *probe;
    float scale;
    int64_t vectors;
} StepJob;

/* Float sums run this far before they move into a double. */
enum { VECTORS_PER_SUM = 64 };

INLINE double step_and_dot_body(StepJob *job) {
    vec *out = (vec *)job->out;
    const vec *base = (const vec *)job->base, *step = (const vec *)job->step;
    const vec *probe = (const vec *)job->probe;
    const float scale = job->scale;
    double sum = 0;
    for (int64_t v = 0, size = job->vectors; v < size;) {
        vec part = {0};
        for (int64_t stop = size - v < VECTORS_PER_SUM ? size : v + VECTORS_PER_SUM; v < stop; v++) {
            vec moved = base[v] + scale * step[v];
            out[v] = moved;
            part += moved * probe[v];
        }
        sum += total(part)[0];
    }
    return sum;
}
DISPATCH(step_and_dot, StepJob)
