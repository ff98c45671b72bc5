/* A vector update and a dot product, fused into one pass over memory. */
#pragma once
#include "simd.h"

/* Each array has vectors * LANES floats. Any of them may be the same array. */
typedef struct {
    float *out; /* written */
    const float *base;
    const float *step;
    const float *probe;
    float scale;
    int64_t vectors;
} AxpyDotJob;

/* To limit rounding, a float sum covers this many vectors and is then added to a double. */
enum { VECTORS_PER_SUM = 64 };

/* Set out = base + scale * step, and return out . probe. */
INLINE double axpy_dot_body(AxpyDotJob *job) {
    vec *out = (vec *)job->out;
    const vec *base = (const vec *)job->base;
    const vec *step = (const vec *)job->step;
    const vec *probe = (const vec *)job->probe;
    const float scale = job->scale;
    const int64_t vectors = job->vectors;
    double dot = 0;
    int64_t v = 0;
    while (v < vectors) {
        const int64_t stop = vectors - v < VECTORS_PER_SUM ? vectors : v + VECTORS_PER_SUM;
        vec partial_dot = {0};
        for (; v < stop; v++) {
            const vec updated = base[v] + scale * step[v];
            out[v] = updated;
            partial_dot += updated * probe[v];
        }
        dot += total(partial_dot)[0];
    }
    return dot;
}
DISPATCH(axpy_dot, AxpyDotJob)
