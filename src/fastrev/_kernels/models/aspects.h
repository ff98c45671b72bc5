/* JMARS's ratings: each aspect's rating of a pair, their mix, and the M-step's loss and gradient.

   An id's row is its factors, then one "aspect row". In an aspect row the first A lanes belong to
   the aspects and lane A to the pair as a whole: here the logits, then the bias. */
#pragma once
#include "random.h"

enum { MAX_ASPECT_VECTORS = 8 };
/* A review's tokens are counted in three aspect rows. Lane A of the first two is general
   sentiment, and of the third the background. */
enum { POSITIVE, NEGATIVE, NEUTRAL, KINDS };

typedef struct {
    const float *users, *items;
    const float *tilts; /* (A, factors): the diagonal of each aspect's matrix, less one */
    int n_aspects, factor_vectors, aspect_vectors;
    float sharpness; /* of sentiment, as a function of the rating */
} Aspects;

typedef struct {
    vec product[MAX_VECTORS], logits[MAX_ASPECT_VECTORS], theta[MAX_ASPECT_VECTORS];
    vec ratings[MAX_ASPECT_VECTORS]; /* by aspect, and overall in the lanes after them */
    float overall, normaliser;
} Opinion;

#define EACH_FACTOR for (int v = 0; v < model->factor_vectors; v++)
#define EACH_ASPECT for (int v = 0; v < vectors; v++)
#define LANE (LANE_INDEX + v * LANES)

INLINE int64_t row_start(const Aspects *model, int64_t id) {
    return id * (model->factor_vectors + model->aspect_vectors);
}

INLINE void form_opinion(Opinion *out, const Aspects *model, int64_t user, int64_t item, int vectors) {
    const vec *p = (const vec *)model->users + row_start(model, user);
    const vec *q = (const vec *)model->items + row_start(model, item);
    const int n_aspects = model->n_aspects, width = model->factor_vectors;
    vec shared = {0}, tilted[LANES];
    EACH_FACTOR shared += out->product[v] = p[v] * q[v];
    EACH_ASPECT {
        out->logits[v] = p[width + v] + q[width + v];
        shared += keep_where(LANE == n_aspects, out->logits[v]);
        for (int j = 0, a = v * LANES; j < LANES; j++, a++) {
            const vec *tilt = (const vec *)model->tilts + a * width;
            tilted[j] = splat(0);
            if (a < n_aspects) tilted[j] = products(tilt, out->product, width);
        }
        out->ratings[v] = totals(tilted);
    }
    out->normaliser = softmax(out->theta, out->logits, n_aspects, vectors);
    const vec mixed = total(products(out->theta, out->ratings, vectors));
    shared = total(shared);
    EACH_ASPECT out->ratings[v] = shared + choose(LANE < n_aspects, out->ratings[v], mixed);
    out->overall = shared[0] + mixed[0];
}

typedef struct {
    Aspects model;
    const int64_t *order;
    int64_t n_reviews;
    const int32_t *users, *items;
    const float *ratings, *counts;
    float text_weight;
    float *user_gradient, *item_gradient, *tilt_gradient;
    double *scores;       /* if given, only these are written */
    double squared_error; /* out */
} OpinionJob;

INLINE double opinion_terms(OpinionJob *job, int vectors) {
    const Aspects *model = &job->model;
    const int n_aspects = model->n_aspects, width = model->factor_vectors;
    const float weight = job->text_weight;
    Opinion o;
    vec slope[MAX_ASPECT_VECTORS], mentions[MAX_ASPECT_VECTORS];
    double text_loss = 0, squared_error = 0;
    for (int64_t n = 0; n < job->n_reviews; n++) {
        const int64_t review = job->order[n], user = job->users[review], item = job->items[review];
        form_opinion(&o, model, user, item, vectors);
        if (job->scores) {
            job->scores[n] = o.overall;
            continue;
        }
        const vec *counts = (const vec *)job->counts + review * KINDS * vectors;
        vec loss = {0}, n_mentions = {0}, general = {0}, shared = {0};
        EACH_ASPECT {
            vec x = model->sharpness * o.ratings[v], odds_against = exponential(-x);
            vec negative = counts[NEGATIVE * vectors + v], felt = counts[POSITIVE * vectors + v] + negative;
            mentions[v] = keep_where(LANE < n_aspects, felt + counts[NEUTRAL * vectors + v]);
            n_mentions += mentions[v];
            loss += felt * logarithm(1.f + odds_against) + negative * larger(x, splat(-80));
            loss += mentions[v] * (o.normaliser - o.logits[v]);
            slope[v] = weight * model->sharpness * (negative - felt * (odds_against / (1.f + odds_against)));
            general += keep_where(LANE == n_aspects, slope[v]);
        }
        const float error = o.overall - job->ratings[review];
        general = total(general) + 2 * error, n_mentions = total(n_mentions);
        EACH_ASPECT shared += slope[v] = keep_where(LANE < n_aspects, slope[v] + general * o.theta[v]);
        shared = total(shared);
        const vec *p = (const vec *)model->users + row_start(model, user);
        const vec *q = (const vec *)model->items + row_start(model, item);
        vec *for_p = (vec *)job->user_gradient + row_start(model, user);
        vec *for_q = (vec *)job->item_gradient + row_start(model, item);
        EACH_ASPECT {
            vec for_logits = general * o.theta[v] * (o.ratings[v] - o.overall) +
                             weight * (o.theta[v] * n_mentions - mentions[v]);
            for_logits = choose(LANE == n_aspects, shared, for_logits);
            for_p[width + v] += for_logits, for_q[width + v] += for_logits;
        }
        EACH_FACTOR {
            vec for_product = shared;
            for (int a = 0; a < n_aspects; a++) {
                const float pull = ((const float *)slope)[a];
                for_product += pull * ((const vec *)model->tilts)[a * width + v];
                ((vec *)job->tilt_gradient)[a * width + v] += pull * o.product[v];
            }
            for_p[v] += for_product * q[v], for_q[v] += for_product * p[v];
        }
        text_loss += total(loss)[0], squared_error += error * error;
    }
    job->squared_error = squared_error;
    return squared_error + weight * text_loss;
}

INLINE double add_opinion_terms_body(OpinionJob *job) {
    return job->model.aspect_vectors == 1 ? opinion_terms(job, 1)
                                          : opinion_terms(job, job->model.aspect_vectors);
}
DISPATCH(add_opinion_terms, OpinionJob)
