/* Each user's n highest-scoring items, leaving out those that the user has seen. */
#pragma once
#include "coarse.h"
#include "simd.h"

typedef struct {
    float score;
    int32_t index; /* the item's position among those that are scored */
} HeapEntry;
#include "heap.h"

/* Scores are computed a tile at a time: by one panel of items, as many users as have room in the
   registers for their two vectors of sums. */
enum { MOST_USERS_PER_TILE = 6, ITEMS_PER_PANEL = 2 * LANES };

/* Every user is scored against about this many floats of item vectors before the next are read. */
enum { FLOATS_IN_CACHE = 80000 };

/* So few users do not fill a tile, and are quicker one at a time through the coarse copy. */
enum { MOST_USERS_TO_SCAN = 5 };

typedef struct {
    HeapEntry *heaps; /* (n_users, n), written; they start as (the score to beat, -1) */
    int64_t n_users;
    int64_t n;
    int64_t n_items;
    /* The item at each position, in which terms the next fields name items. NULL is 0, 1, ... */
    const int32_t *items;       /* (n_items,) */
    const int32_t *rows;        /* (n_users,): each user's row in `seen_starts`, or -1 for none */
    const int64_t *seen_starts; /* where each row's items start in `seen`, or NULL */
    const int32_t *seen;        /* each row's seen items, in rising order */
    const int32_t *excluded;    /* (n_excluded,): left out for every user, in rising order */
    int64_t n_excluded;
    int skip_own_row; /* the "users" are items, and none may list itself */
    /* Either score(u, i) = users[u] . items[i], with the items packed into panels, ... */
    const float *users;  /* (n_users, n_factors) */
    const float *panels; /* (n_panels, n_factors, ITEMS_PER_PANEL) */
    const CoarseItems *coarse; /* or NULL, to score every item exactly */
    int16_t *coarse_products;  /* (n_groups, ITEMS_PER_GROUP), scratch */
    HeapEntry *group_queue;    /* (n_groups,), scratch */
    int64_t n_factors;
    /* ... or the scores are given. */
    const float *scores; /* (n_users, n_items), or NULL */
} TopKJob;

/* A binary search of sorted[start:stop]. */
INLINE int contains(const int32_t *sorted, int64_t start, int64_t stop, int32_t item) {
    int64_t low = start;
    int64_t high = stop;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (sorted[middle] < item) low = middle + 1;
        else high = middle;
    }
    return low < stop && sorted[low] == item;
}

INLINE int is_left_out(const TopKJob *job, int64_t user, int64_t position) {
    const int32_t item = job->items ? job->items[position] : position;
    const int32_t row = job->rows[user];
    if (job->skip_own_row && item == row) return 1;
    if (contains(job->excluded, 0, job->n_excluded, item)) return 1;
    if (!job->seen_starts || row < 0) return 0;
    return contains(job->seen, job->seen_starts[row], job->seen_starts[row + 1], item);
}

/* The score that an item has to beat to enter the user's heap. */
INLINE float score_to_beat(const TopKJob *job, int64_t user) {
    return job->heaps[user * job->n].score;
}

/* Offer the user's heap `count` items from `first` on, whose scores are scores[0:count]. */
static void offer_items(const TopKJob *job, int64_t user, const float *scores, int64_t first,
                        int64_t count) {
    HeapEntry *heap = job->heaps + user * job->n;
    for (int64_t item = first; item < first + count && item < job->n_items; item++) {
        const HeapEntry entry = {.score = scores[item - first], .index = item};
        if (!weaker(heap[0], entry)) continue;
        if (is_left_out(job, user, item)) continue;
        replace_weakest(heap, job->n, entry);
    }
}

/* Score the items [first_item, stop_item) for the tile's users, and offer them to their heaps.
   Scores stay in registers, and leave them only where one beats a user's weakest. */
INLINE void score_tiles(const TopKJob *job, int64_t first_user, int64_t first_item,
                        int64_t stop_item, int tile_users) {
    const int64_t n_factors = job->n_factors;
    int64_t users[MOST_USERS_PER_TILE];
    const float *rows[MOST_USERS_PER_TILE];
    FOR_TILE(u, tile_users, MOST_USERS_PER_TILE) {
        /* Past the last user, the tile is filled up with repeats of its first. */
        users[u] = first_user + u < job->n_users ? first_user + u : first_user;
        rows[u] = job->users + users[u] * n_factors;
    }
    for (int64_t item = first_item; item < stop_item; item += ITEMS_PER_PANEL) {
        const vec *panel = (const vec *)(job->panels + item * n_factors);
        vec sums[MOST_USERS_PER_TILE][2] = {{{0}}};
        for (int64_t k = 0; k < n_factors; k++) {
            FOR_TILE(u, tile_users, MOST_USERS_PER_TILE) {
                sums[u][0] += rows[u][k] * panel[2 * k];
                sums[u][1] += rows[u][k] * panel[2 * k + 1];
            }
        }

        /* Most tiles beat nobody's weakest, which one test of the largest margin shows. */
        vec margin = splat(-1);
        FOR_TILE(u, tile_users, MOST_USERS_PER_TILE) {
            const vec best = larger(sums[u][0], sums[u][1]);
            margin = larger(margin, best - score_to_beat(job, users[u]));
        }
        if (!(largest(margin)[0] > 0)) continue;

        FOR_TILE(u, tile_users, MOST_USERS_PER_TILE) {
            const vec scores[2] = {sums[u][0], sums[u][1]};
            if (first_user + u < job->n_users &&
                largest(larger(scores[0], scores[1]))[0] > score_to_beat(job, users[u]))
                offer_items(job, first_user + u, (const float *)scores, item, ITEMS_PER_PANEL);
        }
    }
}

/* Whether an item at this position, with this score, would enter the user's heap. */
INLINE int would_enter(const TopKJob *job, int64_t user, float score, int64_t position) {
    return weaker(job->heaps[user * job->n], (HeapEntry){.score = score, .index = position});
}

/* No coarse product is this low. It takes the place of an item's once the item has been offered. */
enum { SCORED = INT16_MIN };

/* Score one panel for one user, with the same arithmetic as in a tile. Offer those of its items
   whose coarse products are at least `lowest`. */
INLINE void score_panel(const TopKJob *job, int64_t user, int64_t first_item, int16_t lowest) {
    const float *row = job->users + user * job->n_factors;
    const vec *panel = (const vec *)(job->panels + first_item * job->n_factors);
    vec sums[2] = {{0}};
    for (int64_t k = 0; k < job->n_factors; k++) {
        sums[0] += row[k] * panel[2 * k];
        sums[1] += row[k] * panel[2 * k + 1];
    }
    int16_t *products = job->coarse_products + first_item;
    for (int n = 0; n < ITEMS_PER_PANEL; n++) {
        if (products[n] < lowest) continue;
        offer_items(job, user, (const float *)sums + n, first_item + n, 1);
        products[n] = SCORED;
    }
}

/* Offer every item that is left, of each panel that could still have one for the heap. */
INLINE void score_the_rest(const TopKJob *job, int64_t user, const CoarseUser *coarse_user) {
    for (int64_t first = 0; first < job->n_items; first += ITEMS_PER_PANEL) {
        const int16_t highest = highest_of(job->coarse_products + first, ITEMS_PER_PANEL);
        const int64_t group = first / ITEMS_PER_GROUP;
        const float bound = highest_score(job->coarse, coarse_user, group, highest);
        if (would_enter(job, user, bound, first)) score_panel(job, user, first, SCORED + 1);
    }
}

/* A heap's root is its weakest entry, so the queue of groups holds bounds and groups negated. */
INLINE HeapEntry queue_entry(const TopKJob *job, const CoarseUser *user, int64_t group) {
    const int16_t *products = job->coarse_products + group * ITEMS_PER_GROUP;
    const int16_t highest = highest_of(products, ITEMS_PER_GROUP);
    const float bound = highest_score(job->coarse, user, group, highest);
    return (HeapEntry){.score = highest == SCORED ? INFINITY : -bound, .index = -group};
}

/* Score the items in falling order of their bounds, until no other could enter the heap. If that
   takes long, the bounds are too loose to be worth following, and the rest are taken in turn. */
INLINE void scan_coarsely(const TopKJob *job, int64_t user) {
    CoarseUser coarse_user;
    coarsen_user(job->coarse, job->users + user * job->n_factors, &coarse_user);

    HeapEntry *queue = job->group_queue;
    const int64_t n_groups = (job->n_items + ITEMS_PER_GROUP - 1) / ITEMS_PER_GROUP;
    for (int64_t group = 0; group < n_groups; group++) {
        int16_t *products = job->coarse_products + group * ITEMS_PER_GROUP;
        coarse_products(job->coarse, &coarse_user, group, products);
        queue[group] = queue_entry(job, &coarse_user, group);
    }
    heapify(queue, n_groups);

    for (int64_t n_scored = 0; n_scored < 2 * job->n + n_groups / 4; n_scored++) {
        const int64_t group = -queue[0].index;
        const int64_t start = group * ITEMS_PER_GROUP;
        if (!would_enter(job, user, -queue[0].score, start)) return;

        int16_t *products = job->coarse_products + start;
        const int16_t highest = highest_of(products, ITEMS_PER_GROUP);
        int first = 0;
        while (highest_of(products + first, ITEMS_PER_PANEL) < highest) first += ITEMS_PER_PANEL;
        score_panel(job, user, start + first, highest);
        replace_weakest(queue, n_groups, queue_entry(job, &coarse_user, group));
    }
    score_the_rest(job, user, &coarse_user);
}

INLINE double fill_heaps_body(TopKJob *job, int most_sums) {
    if (job->scores) {
        for (int64_t user = 0; user < job->n_users; user++)
            offer_items(job, user, job->scores + user * job->n_items, 0, job->n_items);
        return 0;
    }
    if (job->coarse) {
        for (int64_t user = 0; user < job->n_users; user++) scan_coarsely(job, user);
        return 0;
    }
    const int tile_users = most_sums / 2;
    const int64_t panels_in_cache = 1 + FLOATS_IN_CACHE / job->n_factors / ITEMS_PER_PANEL;
    const int64_t step = panels_in_cache * ITEMS_PER_PANEL;
    for (int64_t first = 0; first < job->n_items; first += step) {
        for (int64_t user = 0; user < job->n_users; user += tile_users) {
            const int64_t stop = first + step < job->n_items ? first + step : job->n_items;
            score_tiles(job, user, first, stop, tile_users);
        }
    }
    return 0;
}
DISPATCH_TILED(fill_heaps, TopKJob)
