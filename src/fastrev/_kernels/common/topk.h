/* Each user's best-scoring items, leaving out those already seen. */
#pragma once
#include "simd.h"

enum { USERS_AT_ONCE = 6, PANEL = 2 * LANES, FLOATS_IN_CACHE = 80000 };

typedef struct {
    float score;
    int32_t place;
} Entry;

typedef struct {
    Entry *heaps; /* for each user, n entries with the weakest first */
    int64_t n_users, n, n_items;
    const int64_t *seen_starts;
    const int32_t *seen; /* each user's places, rising */
    const float *users;  /* (n_users, depth) */
    const float *items;  /* panels: (n_items / PANEL, depth, PANEL) */
    int64_t depth;
    const float *scores; /* or, ready made: (n_users, n_items) */
} ShortlistJob;

INLINE int weaker(Entry a, Entry b) { return a.score < b.score || (a.score == b.score && a.place > b.place); }

/* Places come in rising order, so of two equal scores the earlier stays. */
static void offer(const ShortlistJob *job, int64_t user, const float *scores, int64_t first, int64_t count) {
    Entry *heap = job->heaps + user * job->n;
    for (int64_t place = first; place < first + count && place < job->n_items; place++) {
        const Entry entry = {scores[place - first], place};
        if (!(entry.score > heap[0].score)) continue;
        int64_t low = job->seen_starts[user], high = job->seen_starts[user + 1], at = 0;
        while (low < high) {
            const int64_t middle = (low + high) / 2;
            if (job->seen[middle] < place) low = middle + 1;
            else high = middle;
        }
        if (low < job->seen_starts[user + 1] && job->seen[low] == place) continue;
        for (int64_t child; (child = 2 * at + 1) < job->n; at = child) {
            child += child + 1 < job->n && weaker(heap[child + 1], heap[child]);
            if (!weaker(heap[child], entry)) break;
            heap[at] = heap[child];
        }
        heap[at] = entry;
    }
}

/* Scores stay in registers, and leave them only where one beats a user's weakest. */
INLINE void score_panels(const ShortlistJob *job, int64_t user, int64_t first, int64_t last) {
    const int64_t depth = job->depth;
    int64_t users[USERS_AT_ONCE];
    const float *rows[USERS_AT_ONCE];
    for (int u = 0; u < USERS_AT_ONCE; u++) {
        users[u] = user + u < job->n_users ? user + u : user;
        rows[u] = job->users + users[u] * depth;
    }
    for (int64_t place = first; place < last; place += PANEL) {
        const vec *panel = (const vec *)(job->items + place * depth);
        vec sums[USERS_AT_ONCE][2] = {{{0}}}, margin = splat(-1);
        for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 6
            for (int u = 0; u < USERS_AT_ONCE; u++)
                sums[u][0] += rows[u][k] * panel[2 * k], sums[u][1] += rows[u][k] * panel[2 * k + 1];
        }
#pragma GCC unroll 6
        for (int u = 0; u < USERS_AT_ONCE; u++)
            margin = larger(margin, larger(sums[u][0], sums[u][1]) - job->heaps[users[u] * job->n].score);
        if (!(largest(margin)[0] > 0)) continue;
#pragma GCC unroll 6
        for (int u = 0; u < USERS_AT_ONCE; u++) {
            const vec pair[2] = {sums[u][0], sums[u][1]};
            if (user + u < job->n_users && largest(larger(pair[0], pair[1]))[0] > job->heaps[users[u] * job->n].score)
                offer(job, user + u, (const float *)pair, place, PANEL);
        }
    }
}

INLINE double fill_shortlists_body(ShortlistJob *job) {
    if (job->scores) {
        for (int64_t user = 0; user < job->n_users; user++)
            offer(job, user, job->scores + user * job->n_items, 0, job->n_items);
        return 0;
    }
    const int64_t step = (1 + FLOATS_IN_CACHE / job->depth / PANEL) * PANEL;
    for (int64_t first = 0; first < job->n_items; first += step)
        for (int64_t user = 0; user < job->n_users; user += USERS_AT_ONCE)
            score_panels(job, user, first, first + step < job->n_items ? first + step : job->n_items);
    return 0;
}
DISPATCH(fill_shortlists, ShortlistJob)
