/* Moves some ids' factors and biases to fit their new ratings. posterior.pyi gives the problem. */
#pragma once
#include "grid.h"

/* Conjugate gradients stop at this many steps, or once the squared gradient has fallen so far. */
enum { MOST_STEPS = 10 };
#define ENOUGH_FALL 1e-3f

/* One id's terms. A row is its factors and then one vector whose first lane is its bias. */
typedef struct {
    float precision;
    float bias_precision;
    float n_earlier;
    float shrinkage;
} IdTerms;

typedef struct {
    int64_t first; /* the job solves for the ids from `first` up to `stop` */
    int64_t stop;
    int vectors;              /* of factors in a row */
    float *rows;              /* (n_own, vectors + 1, LANES), written */
    const float *other_rows;  /* (n_others, vectors + 1, LANES) */
    const float *usual_other; /* (vectors, LANES) */
    const int32_t *ids;       /* (n_ids,): each id's row in `rows` */
    const IdTerms *terms;     /* (n_ids,) */
    const float *anchors;     /* (n_ids, vectors + 1, LANES) */
    const float *pulls;       /* (n_ids, vectors + 1, LANES), or NULL */
    const int64_t *starts;    /* (n_ids + 1,): where each id's ratings start in the next two */
    const int32_t *other_ids;
    const float *targets;
} StepJob;

/* A step of one id. Its bias is in units for which it has the same precision as a factor. */
typedef struct {
    vec factors[MAX_VECTORS];
    float bias;
} Step;

INLINE float dot(const vec *a, const vec *b, int vectors) {
    return total(products(a, b, vectors))[0];
}

INLINE float dot_steps(const Step *a, const Step *b, int vectors) {
    return dot(a->factors, b->factors, vectors) + a->bias * b->bias;
}

/* out += scale * (factors, bias) */
INLINE void add_scaled(Step *out, float scale, const vec *factors, float bias, int vectors) {
    for (int v = 0; v < vectors; v++) out->factors[v] += scale * factors[v];
    out->bias += scale * bias;
}

/* out = scale * (factors, bias) */
INLINE void set_scaled(Step *out, float scale, const vec *factors, float bias, int vectors) {
    for (int v = 0; v < vectors; v++) out->factors[v] = scale * factors[v];
    out->bias = scale * bias;
}

INLINE const vec *other_row(const StepJob *job, int64_t rating, int vectors) {
    return (const vec *)job->other_rows + (int64_t)job->other_ids[rating] * (vectors + 1);
}

/* out = (half the objective's Hessian) * step */
INLINE void curve(const StepJob *job, int64_t id, float bias_unit, const Step *step, Step *out,
                  int vectors) {
    const IdTerms terms = job->terms[id];
    const vec *usual = (const vec *)job->usual_other;
    set_scaled(out, terms.precision, step->factors, step->bias, vectors);
    add_scaled(out, terms.n_earlier * dot(usual, step->factors, vectors), usual, 0, vectors);
    for (int64_t n = job->starts[id]; n < job->starts[id + 1]; n++) {
        const vec *other = other_row(job, n, vectors);
        const float change = dot(other, step->factors, vectors) + bias_unit * step->bias;
        add_scaled(out, change, other, bias_unit, vectors);
    }
}

INLINE void step_one_id(const StepJob *job, int64_t id, int vectors) {
    const IdTerms terms = job->terms[id];
    const vec *anchor = (const vec *)job->anchors + id * (vectors + 1);
    const float bias_unit = sqrtf(terms.precision / terms.bias_precision);
    const int64_t last_rating = job->starts[job->stop] - 1;

    /* Minus half the gradient, at a step of zero. */
    Step descent;
    set_scaled(&descent, -terms.shrinkage, anchor, 0, vectors);
    if (job->pulls) {
        const vec *pull = (const vec *)job->pulls + id * (vectors + 1);
        add_scaled(&descent, 1, pull, bias_unit * pull[vectors][0], vectors);
    }
    for (int64_t n = job->starts[id]; n < job->starts[id + 1]; n++) {
        if (n + RATINGS_AHEAD <= last_rating)
            prefetch_row(other_row(job, n + RATINGS_AHEAD, vectors), vectors + 1);
        const vec *other = other_row(job, n, vectors);
        const float score = dot(anchor, other, vectors) + anchor[vectors][0] + other[vectors][0];
        add_scaled(&descent, job->targets[n] - score, other, bias_unit, vectors);
    }

    Step step, direction, curved;
    set_scaled(&step, 0, anchor, 0, vectors);
    set_scaled(&direction, 1, descent.factors, descent.bias, vectors);
    float squares = dot_steps(&descent, &descent, vectors);
    const float enough = ENOUGH_FALL * squares + 1e-20f;
    for (int n = 0; n < MOST_STEPS && squares > enough; n++) {
        curve(job, id, bias_unit, &direction, &curved, vectors);
        const float length = squares / dot_steps(&direction, &curved, vectors);
        add_scaled(&step, length, direction.factors, direction.bias, vectors);
        add_scaled(&descent, -length, curved.factors, curved.bias, vectors);

        const float earlier_squares = squares;
        squares = dot_steps(&descent, &descent, vectors);
        const float kept = squares / earlier_squares;
        set_scaled(&direction, kept, direction.factors, direction.bias, vectors);
        add_scaled(&direction, 1, descent.factors, descent.bias, vectors);
    }

    vec *row = (vec *)job->rows + (int64_t)job->ids[id] * (vectors + 1);
    for (int v = 0; v < vectors; v++) row[v] = anchor[v] + step.factors[v];
    *(float *)(row + vectors) = anchor[vectors][0] + bias_unit * step.bias;
}

INLINE double step_each_id(const StepJob *job, int vectors) {
    for (int64_t id = job->first; id < job->stop; id++) step_one_id(job, id, vectors);
    return 0;
}

INLINE double step_ids_body(StepJob *job) { RETURN_FOR_WIDTH(job->vectors, step_each_id, job) }
DISPATCH(step_ids, StepJob)
