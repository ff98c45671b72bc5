/* Each user's n highest-scoring items, leaving out those that the user has seen. */
#pragma once
#include "simd.h"

typedef struct {
    float score;
    int32_t index; /* the item */
} HeapEntry;
#include "heap.h"

/* Scores are computed a tile at a time: USERS_PER_TILE users by one panel of items. Its twelve
   vectors of sums fit in AVX2's sixteen registers. */
enum { USERS_PER_TILE = 6, ITEMS_PER_PANEL = 2 * LANES };

/* Every user is scored against about this many floats of item vectors before the next are read. */
enum { FLOATS_IN_CACHE = 80000 };

typedef struct {
    HeapEntry *heaps; /* (n_users, n), written; they start as (-infinity, -1) */
    int64_t n_users;
    int64_t n;
    int64_t n_items;
    const int64_t *seen_starts; /* (n_users + 1,): where each user's items start in `seen` */
    const int32_t *seen;        /* each user's seen items, in rising order */
    /* Either score(u, i) = users[u] . items[i], with the items packed into panels, ... */
    const float *users;  /* (n_users, n_factors) */
    const float *panels; /* (n_panels, n_factors, ITEMS_PER_PANEL) */
    int64_t n_factors;
    /* ... or the scores are given. */
    const float *scores; /* (n_users, n_items), or NULL */
} TopKJob;

/* A binary search of the user's seen items. */
INLINE int has_seen(const TopKJob *job, int64_t user, int64_t item) {
    const int64_t stop = job->seen_starts[user + 1];
    int64_t low = job->seen_starts[user];
    int64_t high = stop;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (job->seen[middle] < item) low = middle + 1;
        else high = middle;
    }
    return low < stop && job->seen[low] == item;
}

/* The score that an item has to beat to enter the user's heap. */
INLINE float score_to_beat(const TopKJob *job, int64_t user) {
    return job->heaps[user * job->n].score;
}

/* Offer the user's heap `count` items from `first` on, whose scores are scores[0:count].
   Items come in rising order, so of two equal scores the earlier stays. */
static void offer_items(const TopKJob *job, int64_t user, const float *scores, int64_t first,
                        int64_t count) {
    HeapEntry *heap = job->heaps + user * job->n;
    for (int64_t item = first; item < first + count && item < job->n_items; item++) {
        const HeapEntry entry = {.score = scores[item - first], .index = item};
        if (!(entry.score > heap[0].score)) continue;
        if (has_seen(job, user, item)) continue;
        replace_weakest(heap, job->n, entry);
    }
}

/* Score the items [first_item, stop_item) for the tile's users, and offer them to their heaps.
   Scores stay in registers, and leave them only where one beats a user's weakest. */
INLINE void score_tiles(const TopKJob *job, int64_t first_user, int64_t first_item,
                        int64_t stop_item) {
    const int64_t n_factors = job->n_factors;
    int64_t users[USERS_PER_TILE];
    const float *rows[USERS_PER_TILE];
    for (int u = 0; u < USERS_PER_TILE; u++) {
        /* Past the last user, the tile is filled up with repeats of its first. */
        users[u] = first_user + u < job->n_users ? first_user + u : first_user;
        rows[u] = job->users + users[u] * n_factors;
    }
    for (int64_t item = first_item; item < stop_item; item += ITEMS_PER_PANEL) {
        const vec *panel = (const vec *)(job->panels + item * n_factors);
        vec sums[USERS_PER_TILE][2] = {{{0}}};
        for (int64_t k = 0; k < n_factors; k++) {
#pragma GCC unroll 6
            for (int u = 0; u < USERS_PER_TILE; u++) {
                sums[u][0] += rows[u][k] * panel[2 * k];
                sums[u][1] += rows[u][k] * panel[2 * k + 1];
            }
        }

        /* Most tiles beat nobody's weakest, which one test of the largest margin shows. */
        vec margin = splat(-1);
#pragma GCC unroll 6
        for (int u = 0; u < USERS_PER_TILE; u++) {
            const vec best = larger(sums[u][0], sums[u][1]);
            margin = larger(margin, best - score_to_beat(job, users[u]));
        }
        if (!(largest(margin)[0] > 0)) continue;

#pragma GCC unroll 6
        for (int u = 0; u < USERS_PER_TILE; u++) {
            const vec scores[2] = {sums[u][0], sums[u][1]};
            if (first_user + u < job->n_users &&
                largest(larger(scores[0], scores[1]))[0] > score_to_beat(job, users[u]))
                offer_items(job, first_user + u, (const float *)scores, item, ITEMS_PER_PANEL);
        }
    }
}

INLINE double fill_heaps_body(TopKJob *job) {
    if (job->scores) {
        for (int64_t user = 0; user < job->n_users; user++)
            offer_items(job, user, job->scores + user * job->n_items, 0, job->n_items);
        return 0;
    }
    const int64_t panels_in_cache = 1 + FLOATS_IN_CACHE / job->n_factors / ITEMS_PER_PANEL;
    const int64_t step = panels_in_cache * ITEMS_PER_PANEL;
    for (int64_t first = 0; first < job->n_items; first += step) {
        for (int64_t user = 0; user < job->n_users; user += USERS_PER_TILE) {
            const int64_t stop = first + step < job->n_items ? first + step : job->n_items;
            score_tiles(job, user, first, stop);
        }
    }
    return 0;
}
DISPATCH(fill_heaps, TopKJob)
