/* Ranker's first stage: follow the links from a user's items, and shortlist the best ones.

   Items from `n_ranked` on were folded in. They can join a shortlist, but nothing about them may
   move the score of an earlier item, so they are in no norm and are never seeds. */
#pragma once
#include <float.h>

#include "tables.h"

enum {
    SHORTLIST = 128,
    MOST_FOLDED_IN = 32, /* further places, for items that were folded in */
    PLACES = SHORTLIST + MOST_FOLDED_IN,
    LATEST_ROWS = 200, /* of a longer history, only the latest count */
    SEEDS = 20,        /* the second hop starts from this many of the first hop's best */
    QUERY_WORDS = 64,  /* the most keywords of the user's items that are looked up */
};

/* The signals that links give an item i. Each is a sum over the user's items j, where n is the
   number of users who have both, and d an item's number of rows. */
enum {
    FOLLOWS,            /* the root of the sum of (n / d[j])^2, the share of j's users who have i */
    FOLLOWS_LIKED,      /* the same, where the user liked j */
    LEADS,              /* the root of the sum of (n / d[i])^2, the share of i's users who have j */
    COSINE,             /* n / sqrt(d[i] * d[j]) */
    STRONGEST_COSINE,   /* the fourth root of the sum of its fourth powers */
    SHARE_OF_COHESION,  /* its squares, over their sum for all of i's neighbours */
    COVERAGE,           /* the share of the user's items that link to i */
    WALKED,             /* the link's WALK / sqrt(d[j]) */
    WALKED_LIKED,       /* the same for its LIKED, where the user liked j */
    WALKED_LATELY,      /* WALKED, from the user's latest items */
    RATED_CLOSE,        /* the link's CLOSE / sqrt(d[j]) */
    RATED_CLOSE_LATELY, /* the same, from the user's latest items */
    SECOND_HOP,         /* n / sqrt(d[k]), from the items k with the highest COSINE */
    KEYWORDS,           /* the product of i's keywords and j's */
    KEYWORDS_THEN_HOP,  /* like SECOND_HOP, from the items with the highest KEYWORDS */
    FIRST_STAGE,        /* a weighted sum of the others, by which the shortlist is chosen */
    LINK_SIGNALS,
};

typedef struct {
    int64_t n_items;
    int64_t n_ranked;
    LinksView histories;  /* users to items */
    LinksView neighbours; /* items to items */
    LinksView keywords;   /* items to words */
    LinksView postings;   /* words to items, with one column */
    const float *degrees; /* (n_items,) */
    const float *priors;  /* (n_items,): what popularity adds to the first stage */
    const int32_t *by_prior; /* (n_ranked,): the items by falling prior */
    const float *signal_weights; /* (LINK_SIGNALS,) */
} Graph;

enum { NO_SLOT = 0, SEEN = -1 };

/* Scratch for one user at a time. `slots`, `signals` and `word_weights` are zero between users. */
typedef struct {
    int32_t *slots;                 /* (n_items,): an item's row in `signals`, counted from 1 */
    int32_t *items;                 /* (n_items + 2,): the item of each slot */
    float (*signals)[LINK_SIGNALS]; /* (n_items + 1,) */
    float *word_weights;            /* (n_words,) */
    int32_t *words;                 /* (n_words + 1,): those with a weight */
    float *scores;                  /* for each slot or word, that by which some are chosen */
    int64_t n_slots;
    int64_t first_row, stop_row; /* the part of the user's history that counts */
    HeapEntry shortlist[PLACES];
    int64_t n_shortlisted; /* those that were folded in come after the first `n_ranked_listed` */
    int64_t n_ranked_listed;
} Walk;

/* An item's signals, which start at zero. The user's own items all share the unused row 0. */
INLINE float *signals_of(Walk *walk, int32_t item) {
    /* Written always and kept only if the item is new, which needs no branch. */
    const int32_t is_new = walk->slots[item] == NO_SLOT;
    walk->items[walk->n_slots + 1] = item;
    walk->n_slots += is_new;
    const int32_t slot = walk->slots[item] |= -is_new & walk->n_slots;
    return walk->signals[slot + (slot == SEEN)];
}

/* Start to load a source's links into the cache. */
INLINE void prefetch_links(LinksView links, int32_t source, int n_columns) {
    const int64_t first = links.starts[source];
    const int vectors = (links.starts[source + 1] - first) / LANES + 1;
    prefetch_row(links.targets + first, vectors);
    prefetch_row(links.values + first * n_columns, vectors * n_columns);
}

/* 1 for the user's latest row, and a half for one that came a thirtieth of all rows before. */
INLINE float lateness(const Graph *graph, const Walk *walk, int64_t row) {
    const float *values = graph->histories.values;
    const float latest_age = values[(walk->stop_row - 1) * HISTORY_COLUMNS + AGE];
    return 1 / (1 + 30 * fabsf(values[row * HISTORY_COLUMNS + AGE] - latest_age));
}

INLINE void first_hop(const Graph *graph, Walk *walk) {
    const LinksView links = graph->neighbours;
    const float coverage = 1.f / (walk->stop_row - walk->first_row + 1);
    for (int64_t row = walk->first_row; row < walk->stop_row; row++) {
        const int32_t source = graph->histories.targets[row];
        const float liking = graph->histories.values[row * HISTORY_COLUMNS + LIKING];
        const float late = lateness(graph, walk, row);
        const float per_user = 1 / (graph->degrees[source] + 5);
        const float per_root = 1 / sqrtf(graph->degrees[source] + 3);
        if (row + 1 < walk->stop_row)
            prefetch_links(links, graph->histories.targets[row + 1], NEIGHBOUR_COLUMNS);
        for (int64_t at = links.starts[source]; at < links.starts[source + 1]; at++) {
            float link[NEIGHBOUR_COLUMNS];
            memcpy(link, links.values + at * NEIGHBOUR_COLUMNS, sizeof link);
            float *signals = signals_of(walk, links.targets[at]);
            const float follows = link[SHARED] * per_user;
            const float cosine = link[SHARED] * per_root;
            signals[FOLLOWS] += follows * follows;
            signals[FOLLOWS_LIKED] += follows * follows * liking * liking;
            signals[LEADS] += link[SHARED] * link[SHARED];
            signals[COSINE] += cosine;
            signals[STRONGEST_COSINE] += cosine * cosine * cosine * cosine;
            signals[SHARE_OF_COHESION] += cosine * cosine;
            signals[COVERAGE] += coverage;
            signals[WALKED] += link[WALK] * per_root;
            signals[WALKED_LIKED] += link[LIKED] * per_root * liking;
            signals[WALKED_LATELY] += link[WALK] * per_root * late;
            signals[RATED_CLOSE] += link[CLOSE] * per_root;
            signals[RATED_CLOSE_LATELY] += link[CLOSE] * per_root * late;
        }
    }
    /* Divide by the targets' degrees, and undo the powers. */
    for (int64_t slot = 1; slot <= walk->n_slots; slot++) {
        float *signals = walk->signals[slot];
        const float degree = graph->degrees[walk->items[slot]];
        const float per_root = 1 / sqrtf(degree + 3);
        signals[FOLLOWS] = sqrtf(signals[FOLLOWS]);
        signals[FOLLOWS_LIKED] = sqrtf(signals[FOLLOWS_LIKED]);
        signals[LEADS] = sqrtf(signals[LEADS]) / (degree + 5);
        signals[COSINE] *= per_root;
        signals[SHARE_OF_COHESION] *= per_root * per_root;
        signals[STRONGEST_COSINE] = sqrtf(sqrtf(signals[STRONGEST_COSINE])) * per_root;
    }
}

/* The product of each item's keywords with the sum of those of the user's items. */
INLINE void keyword_hop(const Graph *graph, Walk *walk) {
    const LinksView keywords = graph->keywords;
    int64_t n_words = 0;
    for (int64_t row = walk->first_row; row < walk->stop_row; row++) {
        const int32_t source = graph->histories.targets[row];
        for (int64_t at = keywords.starts[source]; at < keywords.starts[source + 1]; at++) {
            const int32_t word = keywords.targets[at];
            walk->words[n_words] = word;
            n_words += walk->word_weights[word] == 0;
            walk->word_weights[word] += fabsf(keywords.values[at * KEYWORD_COLUMNS]) + 1e-9f;
        }
    }
    HeapEntry query[QUERY_WORDS];
    for (int64_t n = 0; n < n_words; n++) {
        walk->scores[n] = walk->word_weights[walk->words[n]];
        walk->word_weights[walk->words[n]] = 0;
    }
    const int64_t n_query = keep_best(query, QUERY_WORDS, walk->scores, walk->words, n_words);
    const LinksView postings = graph->postings;
    for (int64_t n = 0; n < n_query; n++) prefetch_links(postings, query[n].index, 1);
    for (int64_t n = 0; n < n_query; n++) {
        const int32_t word = query[n].index;
        for (int64_t at = postings.starts[word]; at < postings.starts[word + 1]; at++) {
            float *signals = signals_of(walk, postings.targets[at]);
            signals[KEYWORDS] += query[n].score * postings.values[at];
        }
    }
}

/* Fill a heap with the items whose slots have the highest scores, but for those folded in. */
INLINE int64_t keep_best_ranked(const Graph *graph, Walk *walk, HeapEntry *heap, int64_t most) {
    for (int64_t slot = 1; graph->n_ranked < graph->n_items && slot <= walk->n_slots; slot++)
        if (walk->items[slot] >= graph->n_ranked) walk->scores[slot] = 0;
    return keep_best(heap, most, walk->scores + 1, walk->items + 1, walk->n_slots);
}

/* Follow the links of the items with the highest signal `from`, and add to the signal `to`. */
INLINE void further_hop(const Graph *graph, Walk *walk, int from, int to) {
    HeapEntry seeds[SEEDS];
    for (int64_t slot = 1; slot <= walk->n_slots; slot++)
        walk->scores[slot] = walk->signals[slot][from];
    const int64_t n_seeds = keep_best_ranked(graph, walk, seeds, SEEDS);
    const LinksView links = graph->neighbours;
    for (int64_t n = 0; n < n_seeds; n++) {
        if (n + 1 < n_seeds) prefetch_links(links, seeds[n + 1].index, NEIGHBOUR_COLUMNS);
        const int32_t source = seeds[n].index;
        const float weight = seeds[n].score / sqrtf(graph->degrees[source] + 3);
        for (int64_t at = links.starts[source]; at < links.starts[source + 1]; at++)
            signals_of(walk, links.targets[at])[to] +=
                weight * links.values[at * NEIGHBOUR_COLUMNS + SHARED];
    }
}

INLINE void add_popular_items(const Graph *graph, Walk *walk) {
    int64_t n_added = 0;
    for (int64_t n = 0; n < graph->n_ranked && n_added < SHORTLIST; n++) {
        signals_of(walk, graph->by_prior[n]);
        n_added += walk->slots[graph->by_prior[n]] != SEEN;
    }
}

/* The first stage's score is the prior plus a weighted sum of the signals, each of length 1. */
INLINE void choose_shortlist(const Graph *graph, Walk *walk) {
    vec squares[2] = {{0}};
    for (int64_t slot = 1; slot <= walk->n_slots; slot++) {
        if (walk->items[slot] >= graph->n_ranked) continue;
        const vec *signals = (const vec *)walk->signals[slot];
        for (int v = 0; v < 2; v++) squares[v] += signals[v] * signals[v];
    }
    float weights[LINK_SIGNALS];
    for (int k = 0; k < LINK_SIGNALS; k++)
        weights[k] = graph->signal_weights[k] / sqrtf(squares[k / LANES][k % LANES] + 1e-12f);

    for (int64_t slot = 1; slot <= walk->n_slots; slot++) {
        const int32_t item = walk->items[slot];
        float *signals = walk->signals[slot];
        const float sum = total(products((const vec *)signals, (const vec *)weights, 2))[0];
        signals[FIRST_STAGE] = sum + graph->priors[item];
        walk->scores[slot] = signals[FIRST_STAGE] + FLT_MIN; /* so that a zero can be chosen */
    }
    const int64_t size = keep_best_ranked(graph, walk, walk->shortlist, SHORTLIST);

    /* The earliest to be folded in come first, so that a later one cannot push them out. */
    const float lowest = size == SHORTLIST ? walk->shortlist[0].score - FLT_MIN : 0;
    int64_t n_folded_in = 0;
    for (int64_t slot = 1; graph->n_ranked < graph->n_items && slot <= walk->n_slots; slot++) {
        const int32_t item = walk->items[slot];
        if (item >= graph->n_ranked && walk->signals[slot][FIRST_STAGE] >= lowest)
            n_folded_in = offer(walk->shortlist + size, n_folded_in, MOST_FOLDED_IN, 0, item);
    }
    walk->n_ranked_listed = size;
    walk->n_shortlisted = size + n_folded_in;
}

INLINE void mark_history(const Graph *graph, Walk *walk, int32_t user, int32_t mark) {
    const LinksView histories = graph->histories;
    for (int64_t row = histories.starts[user]; row < histories.starts[user + 1]; row++)
        walk->slots[histories.targets[row]] = mark;
}

INLINE void start_walk(const Graph *graph, Walk *walk, int32_t user) {
    walk->stop_row = graph->histories.starts[user + 1];
    walk->first_row = graph->histories.starts[user];
    if (walk->stop_row - walk->first_row > LATEST_ROWS)
        walk->first_row = walk->stop_row - LATEST_ROWS;
    walk->n_slots = 0;
    mark_history(graph, walk, user, SEEN);
    first_hop(graph, walk);
    further_hop(graph, walk, COSINE, SECOND_HOP);
    keyword_hop(graph, walk);
    further_hop(graph, walk, KEYWORDS, KEYWORDS_THEN_HOP);
    add_popular_items(graph, walk);
    choose_shortlist(graph, walk);
}

INLINE void end_walk(const Graph *graph, Walk *walk, int32_t user) {
    mark_history(graph, walk, user, NO_SLOT);
    for (int64_t slot = 1; slot <= walk->n_slots; slot++) walk->slots[walk->items[slot]] = NO_SLOT;
    memset(walk->signals, 0, (walk->n_slots + 1) * sizeof walk->signals[0]);
}
