/* Dense Adam with coupled weight decay, for r_hat = mu + b_u + b_i + p_u . q_i.

   At every step, every weight w of the table moves by

       g = gradient + l2 * w
       m = m + (1 - beta1) * (g - m)
       v = beta2 * v + (1 - beta2) * g^2
       w = w - rate * m / (sqrt(v) + epsilon)

   The gradient is zero unless the batch uses the weight's row. So from one use to the next, a
   weight's path depends on nothing but itself. That stretch is called a leg here. All the steps of
   a leg are taken at once, while the weight is in the cache, and not by a pass over the table each.

   The loops over weights are plain, and the compiler vectorises them at its target's width. */
#pragma once
#include "simd.h"

#define BETA1 0.9
#define BETA2 0.999

/* A row of the table has these four parts. Each is the bias, and then the factors. */
enum { WEIGHTS, FIRST_MOMENTS, SECOND_MOMENTS, GRADIENTS, N_PARTS };

typedef struct {
    float *table;          /* (n_rows, N_PARTS, width), written */
    int64_t width;
    const float *rates;    /* (n_steps,) with each step's bias correction */
    const float *epsilons; /* (n_steps,) likewise */
    float l2;
} Adam;

/* ---- Legs ---- */

typedef struct {
    Adam adam;
    int64_t start;        /* the first step of every leg */
    const int32_t *rows;  /* (n_legs,) distinct */
    const int32_t *stops; /* (n_legs,) the step before which each leg ends, in falling order */
    int64_t n_legs;
} LegsJob;

enum {
    TILE_SIZE = 256,
    STEPS_PER_CHECK = 256, /* how often a tile is searched for weights that have come to rest */
    LEGS_AHEAD = 8,        /* rows are scattered, so each is fetched this long before its turn */
};

/* A weight is at rest once m and l2 * w are below this, which is near the smallest normal float. */
#define AT_REST 1e-35f

/* Weights that take their steps side by side. Those whose legs end first come last. */
typedef struct {
    float w[TILE_SIZE];
    float m[TILE_SIZE];
    float v[TILE_SIZE];
    float gradients[TILE_SIZE]; /* of the first step */
    float *homes[TILE_SIZE];    /* where each w is in the table */
    int32_t stops[TILE_SIZE];
    int size;
} Tile;

INLINE void take_step(Tile *tile, const Adam *adam, int64_t step, int has_gradients) {
    const float rate = adam->rates[step];
    const float epsilon = adam->epsilons[step];
    const float l2 = adam->l2;
    /* Whole vectors are quickest. What the spare lanes compute is never used. */
    const int n_lanes = (tile->size + LANES - 1) / LANES * LANES;
    for (int n = 0; n < n_lanes; n++) {
        float g = l2 * tile->w[n];
        if (has_gradients) g += tile->gradients[n];
        const float m = tile->m[n] + (float)(1 - BETA1) * (g - tile->m[n]);
        const float v = (float)BETA2 * tile->v[n] + (float)(1 - BETA2) * g * g;
        tile->w[n] -= rate * m / (sqrtf(v) + epsilon);
        tile->m[n] = m;
        tile->v[n] = v;
    }
}

INLINE void write_back(const Tile *tile, int n, int64_t width) {
    tile->homes[n][WEIGHTS * width] = tile->w[n];
    tile->homes[n][FIRST_MOMENTS * width] = tile->m[n];
    tile->homes[n][SECOND_MOMENTS * width] = tile->v[n];
}

/* End the legs of the weights that are at rest before this step. Only their v still changes. */
INLINE void retire_resting(Tile *tile, const Adam *adam, int64_t step) {
    int n_moving = 0;
    for (int n = 0; n < tile->size; n++) {
        if (fabsf(tile->m[n]) < AT_REST && fabsf(adam->l2 * tile->w[n]) < AT_REST) {
            tile->v[n] *= powf(BETA2, tile->stops[n] - step);
            write_back(tile, n, adam->width);
            continue;
        }
        tile->w[n_moving] = tile->w[n];
        tile->m[n_moving] = tile->m[n];
        tile->v[n_moving] = tile->v[n];
        tile->homes[n_moving] = tile->homes[n];
        tile->stops[n_moving] = tile->stops[n];
        n_moving++;
    }
    tile->size = n_moving;
}

/* Take each weight of the tile to the end of its leg, which leaves the tile empty. */
INLINE void run_tile(Tile *tile, const Adam *adam, int64_t start) {
    take_step(tile, adam, start, 1);
    for (int64_t step = start + 1;; step++) {
        if ((step - start) % STEPS_PER_CHECK == 0) retire_resting(tile, adam, step);
        while (tile->size && tile->stops[tile->size - 1] <= step) {
            tile->size--;
            write_back(tile, tile->size, adam->width);
        }
        if (!tile->size) return;
        take_step(tile, adam, step, 0);
    }
}

/* Run legs that start together. The first step uses the rows' gradients, and sets them to zero. */
INLINE double run_legs_body(LegsJob *job) {
    const Adam adam = job->adam;
    const int64_t width = adam.width;
    Tile tile = {0};
    for (int64_t leg = 0; leg < job->n_legs; leg++) {
        if (leg + LEGS_AHEAD < job->n_legs) {
            __builtin_prefetch(adam.table + job->rows[leg + LEGS_AHEAD] * width * N_PARTS);
        }
        float *row = adam.table + job->rows[leg] * width * N_PARTS;
        for (float *home = row; home < row + width; home++) {
            const int n = tile.size++;
            tile.w[n] = home[WEIGHTS * width];
            tile.m[n] = home[FIRST_MOMENTS * width];
            tile.v[n] = home[SECOND_MOMENTS * width];
            tile.gradients[n] = home[GRADIENTS * width];
            tile.homes[n] = home;
            tile.stops[n] = job->stops[leg];
            home[GRADIENTS * width] = 0;
            if (tile.size == TILE_SIZE) run_tile(&tile, &adam, job->start);
        }
    }
    if (tile.size) run_tile(&tile, &adam, job->start);
    return 0;
}
DISPATCH(run_legs, LegsJob)

/* ---- Gradients ---- */

typedef struct {
    Adam adam;
    const int32_t *pairs; /* (n_ratings, 2) the table's rows for the user and the item */
    const float *ratings; /* (n_ratings,) */
    const float *masks;   /* (n_ratings, 2, width - 1) dropout's multipliers for p_u and q_i */
    int64_t n_ratings;
} BatchJob;

/* Add the gradient of a batch's mean squared error to the table, and return its summed squared
   error. mu is the bias of row 0. */
INLINE double add_gradients_body(BatchJob *job) {
    const int64_t width = job->adam.width;
    const int64_t n_factors = width - 1;
    float *mu = job->adam.table;
    double squared_error = 0;
    for (int64_t n = 0; n < job->n_ratings; n++) {
        float *user = job->adam.table + job->pairs[2 * n] * width * N_PARTS;
        float *item = job->adam.table + job->pairs[2 * n + 1] * width * N_PARTS;
        const float *p = user + 1;
        const float *q = item + 1;
        const float *p_mask = job->masks + 2 * n * n_factors;
        const float *q_mask = p_mask + n_factors;

        float product = 0;
        for (int64_t k = 0; k < n_factors; k++) product += (p[k] * p_mask[k]) * (q[k] * q_mask[k]);
        const float error = user[0] + item[0] + mu[0] + product - job->ratings[n];
        squared_error += (double)error * error;

        const float slope = 2 * error / job->n_ratings;
        float *user_gradients = user + GRADIENTS * width;
        float *item_gradients = item + GRADIENTS * width;
        mu[GRADIENTS * width] += slope;
        user_gradients[0] += slope;
        item_gradients[0] += slope;
        for (int64_t k = 0; k < n_factors; k++) {
            const float masked_slope = slope * p_mask[k] * q_mask[k];
            user_gradients[1 + k] += masked_slope * q[k];
            item_gradients[1 + k] += masked_slope * p[k];
        }
    }
    return squared_error;
}
DISPATCH(add_gradients, BatchJob)
