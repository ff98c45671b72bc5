/* JMARS's ratings: each aspect's rating of a pair, their mix, and the M-step's loss and gradient.

   A user and an item with the factors p and q, the aspect logits t and the biases b have

       theta = softmax(t_u + t_i)
       r_a   = b_u + b_i + p . q + m_a . (p * q)
       r_hat = sum_a theta_a r_a

   where 1 + m_a is the diagonal of aspect a's matrix M_a.

   An "aspect row" has `aspect_vectors` vectors. Its first A lanes belong to the aspects, lane A
   to the pair as a whole, and the rest is padding. An id's row is its padded factors, and then
   an aspect row that holds its logits and, in lane A, its bias.

   The parameter `vectors` of a function here is `aspect_vectors`, as a constant if possible. */
#pragma once
#include "random.h"

enum { MAX_ASPECT_VECTORS = 8 };

/* A review's tokens are counted in three aspect rows, one for each polarity. Lane A counts the
   tokens without an aspect: general sentiment in the first two, and background in the third. */
enum { POSITIVE, NEGATIVE, NEUTRAL, POLARITIES };

typedef struct {
    const float *user_rows;     /* (n_users, factor_vectors + aspect_vectors, LANES) */
    const float *item_rows;     /* (n_items, factor_vectors + aspect_vectors, LANES) */
    const float *scale_offsets; /* (n_aspects, factor_vectors, LANES): m */
    int n_aspects;
    int factor_vectors;
    int aspect_vectors;
    float sharpness; /* c: a word about a rating r is positive with the chance sigmoid(c r) */
} AspectModel;

/* What the model says of one pair. */
typedef struct {
    vec product[MAX_VECTORS];        /* p * q */
    vec logits[MAX_ASPECT_VECTORS];  /* t_u + t_i, and b_u + b_i in lane A */
    vec theta[MAX_ASPECT_VECTORS];   /* zero from lane A on */
    vec ratings[MAX_ASPECT_VECTORS]; /* r_a, and r_hat from lane A on */
    float overall;                   /* r_hat */
    float log_normaliser;            /* log theta_a = logits[a] - log_normaliser */
} PairRatings;

/* The positions within a row of the lanes of its vector v. */
INLINE ivec lanes_of(int v) { return LANE_INDEX + v * LANES; }

/* The number of vectors before an id's row. */
INLINE int64_t row_start(const AspectModel *model, int64_t id) {
    return id * (model->factor_vectors + model->aspect_vectors);
}

INLINE void rate_pair(PairRatings *out, const AspectModel *model, int64_t user, int64_t item,
                      int vectors) {
    const vec *p = (const vec *)model->user_rows + row_start(model, user);
    const vec *q = (const vec *)model->item_rows + row_start(model, item);
    const int n_aspects = model->n_aspects;
    const int factor_vectors = model->factor_vectors;

    vec shared = {0}; /* its lanes add up to p . q + b_u + b_i, which every r_a has */
    for (int v = 0; v < factor_vectors; v++) {
        const vec product = p[v] * q[v];
        out->product[v] = product;
        shared += product;
    }
    vec offset_terms[LANES]; /* the lanes of each add up to one aspect's m_a . (p * q) */
    for (int v = 0; v < vectors; v++) {
        out->logits[v] = p[factor_vectors + v] + q[factor_vectors + v];
        shared += keep_where(lanes_of(v) == n_aspects, out->logits[v]);
        for (int lane = 0; lane < LANES; lane++) {
            const int a = v * LANES + lane;
            const vec *m = (const vec *)model->scale_offsets + a * factor_vectors;
            offset_terms[lane] = splat(0);
            if (a < n_aspects) offset_terms[lane] = products(m, out->product, factor_vectors);
        }
        out->ratings[v] = totals(offset_terms);
    }

    /* Theta sums to one, so the shared part can be added after the mixing. */
    out->log_normaliser = softmax(out->theta, out->logits, n_aspects, vectors);
    const vec mixed = total(products(out->theta, out->ratings, vectors));
    shared = total(shared);
    for (int v = 0; v < vectors; v++)
        out->ratings[v] = shared + choose(lanes_of(v) < n_aspects, out->ratings[v], mixed);
    out->overall = shared[0] + mixed[0];
}

/* ---- Predictions ---- */

typedef struct {
    AspectModel model;
    int64_t n_pairs;
    const int32_t *users; /* (n_pairs,), where -1 stands for last_user */
    const int32_t *items; /* (n_pairs,), where -1 stands for last_item */
    int64_t last_user;
    int64_t last_item;
    double *scores; /* (n_pairs,), written: r_hat */
} ScoreJob;

INLINE void write_scores(const ScoreJob *job, int vectors) {
    PairRatings pair;
    for (int64_t n = 0; n < job->n_pairs; n++) {
        const int64_t user = job->users[n] < 0 ? job->last_user : job->users[n];
        const int64_t item = job->items[n] < 0 ? job->last_item : job->items[n];
        rate_pair(&pair, &job->model, user, item, vectors);
        job->scores[n] = pair.overall;
    }
}

INLINE double score_pairs_body(ScoreJob *job) {
    if (job->model.aspect_vectors == 1) write_scores(job, 1);
    else write_scores(job, job->model.aspect_vectors);
    return 0;
}
DISPATCH(score_pairs, ScoreJob)

/* ---- The M-step ----

   A review's loss is (r_hat - r)^2 + text_weight * text_loss, where

       text_loss = - sum over a, with r_A = r_hat, of (n_positive_a log sigmoid(c r_a)
                                                     + n_negative_a log sigmoid(-c r_a))
                   - sum over a < A of mentions_a log theta_a

   and mentions_a counts aspect a's tokens of all three polarities. A name d_x is the loss's
   derivative by x. */

typedef struct {
    AspectModel model;
    const int64_t *order; /* (n_visits,): the reviews to visit */
    int64_t n_visits;
    const int32_t *users; /* (n_reviews,) */
    const int32_t *items; /* (n_reviews,) */
    const float *ratings; /* (n_reviews,) */
    const float *counts;  /* (n_reviews, POLARITIES, aspect_vectors, LANES) */
    float text_weight;
    float *user_gradient;   /* like model.user_rows, added to */
    float *item_gradient;   /* like model.item_rows, added to */
    float *offset_gradient; /* like model.scale_offsets, added to */
    double squared_error;   /* written: the ratings' part of the returned loss */
} GradientJob;

/* Return the sum of the reviews' losses, and add its gradient. */
INLINE double review_terms(GradientJob *job, int vectors) {
    /* A store to a vector might change the job, so its fields would be loaded again after each. */
    const AspectModel model_copy = job->model;
    const AspectModel *model = &model_copy;
    const int n_aspects = model->n_aspects;
    const int factor_vectors = model->factor_vectors;
    const float weight = job->text_weight;
    PairRatings pair;
    vec d_ratings[MAX_ASPECT_VECTORS];
    vec mentions[MAX_ASPECT_VECTORS];
    double total_text_loss = 0;
    double squared_error = 0;
    for (int64_t n = 0; n < job->n_visits; n++) {
        const int64_t review = job->order[n];
        const int64_t user = job->users[review];
        const int64_t item = job->items[review];
        rate_pair(&pair, model, user, item, vectors);

        /* The text's loss, and its derivatives by the ratings that sentiment words speak of. */
        const vec *counts = (const vec *)job->counts + review * POLARITIES * vectors;
        vec text_loss = {0};
        vec all_mentions = {0};
        vec d_overall = {0};
        for (int v = 0; v < vectors; v++) {
            const vec log_odds = model->sharpness * pair.ratings[v];
            const vec odds_against = exponential(-log_odds);
            const vec n_negative = counts[NEGATIVE * vectors + v];
            const vec n_sentiment = counts[POSITIVE * vectors + v] + n_negative;
            const vec n_tokens = n_sentiment + counts[NEUTRAL * vectors + v];
            mentions[v] = keep_where(lanes_of(v) < n_aspects, n_tokens);
            all_mentions += mentions[v];
            /* -log sigmoid(-x) = -log sigmoid(x) + x. The exponential saturates, so x must too. */
            text_loss += n_sentiment * logarithm(1.f + odds_against) +
                         n_negative * larger(log_odds, splat(-80));
            text_loss += mentions[v] * (pair.log_normaliser - pair.logits[v]);
            const vec chance_negative = odds_against / (1.f + odds_against);
            d_ratings[v] = weight * model->sharpness * (n_negative - n_sentiment * chance_negative);
            d_overall += keep_where(lanes_of(v) == n_aspects, d_ratings[v]);
        }
        const float error = pair.overall - job->ratings[review];
        d_overall = total(d_overall) + 2 * error;
        all_mentions = total(all_mentions);

        /* Back from r_hat to each r_a, and on to the part that they share. */
        vec d_shared = {0};
        for (int v = 0; v < vectors; v++) {
            const vec d_rating = d_ratings[v] + d_overall * pair.theta[v];
            d_ratings[v] = keep_where(lanes_of(v) < n_aspects, d_rating);
            d_shared += d_ratings[v];
        }
        d_shared = total(d_shared);

        /* The logits and the biases, whose derivatives are the same for both ids. */
        const vec *p = (const vec *)model->user_rows + row_start(model, user);
        const vec *q = (const vec *)model->item_rows + row_start(model, item);
        vec *d_p = (vec *)job->user_gradient + row_start(model, user);
        vec *d_q = (vec *)job->item_gradient + row_start(model, item);
        for (int v = 0; v < vectors; v++) {
            const vec d_logits = d_overall * pair.theta[v] * (pair.ratings[v] - pair.overall) +
                                 weight * (pair.theta[v] * all_mentions - mentions[v]);
            const vec d_aspect_row = choose(lanes_of(v) == n_aspects, d_shared, d_logits);
            d_p[factor_vectors + v] += d_aspect_row;
            d_q[factor_vectors + v] += d_aspect_row;
        }

        /* The factors and the aspects' scales. */
        for (int v = 0; v < factor_vectors; v++) {
            vec d_product = d_shared;
            for (int a = 0; a < n_aspects; a++) {
                const float d_rating = ((const float *)d_ratings)[a];
                const int at = a * factor_vectors + v;
                d_product += d_rating * ((const vec *)model->scale_offsets)[at];
                ((vec *)job->offset_gradient)[at] += d_rating * pair.product[v];
            }
            d_p[v] += d_product * q[v];
            d_q[v] += d_product * p[v];
        }
        total_text_loss += total(text_loss)[0];
        squared_error += error * error;
    }
    job->squared_error = squared_error;
    return squared_error + weight * total_text_loss;
}

INLINE double add_review_terms_body(GradientJob *job) {
    if (job->model.aspect_vectors == 1) return review_terms(job, 1);
    return review_terms(job, job->model.aspect_vectors);
}
DISPATCH(add_review_terms, GradientJob)
