/* Ranker's second stage: describe a user and an item by features, and score them by a network. */
#pragma once
#include "shortlist.h"

/* The signals that vectors give, which follow those that links give. A coarse one uses only the
   leading directions. */
enum {
    SPECTRAL_COARSE = LINK_SIGNALS, /* the history, projected on 8 singular vectors */
    SPECTRAL_MIDDLE,                /* on 24 */
    SPECTRAL_FINE,                  /* on all 64 */
    SPECTRAL_LIKED,                 /* the liked part of the history */
    SPECTRAL_LATELY,                /* its late part */
    SPECTRAL_LAST,                  /* its last few rows */
    SAME_PERIOD,                    /* the item's rows from the times of the user's */
    TEXT_PROFILE,                   /* the item's text against that of all the user's items */
    TEXT_PROFILE_COARSE,
    TEXT_LATELY_LIKED, /* against that of the late and liked ones */
    TEXT_NEAREST,      /* against that of the nearest one */
    TEXT_OWN,          /* against the user's own reviews */
    TEXT_OWN_COARSE,
    AUDIENCE_OWN,     /* the reviews of the item's users against the user's own */
    AUDIENCE_OWN_SUM, /* the same, summed over those users */
    AUDIENCE_PROFILE, /* against the text of the user's items */
    SIGNALS,
};

/* The facts about an item, which `ItemFacts` in catalogue.py lists, and those about a user. */
enum { COHESION = 9, N_ITEM_FACTS };
enum { N_ROWS, MEAN_LIKING, MEAN_LOG_DEGREE, LOG_LATEST_AGE, MEAN_AGE, FIRST_AGE, N_USER_FACTS };

/* A row of features has the signals, the same over their size in the shortlist, and facts. */
enum {
    RELATIVE = SIGNALS,
    ITEM_FACTS = 2 * SIGNALS,
    USER_FACTS = ITEM_FACTS + N_ITEM_FACTS,
    FEATURES = USER_FACTS + N_USER_FACTS,
    HIDDEN = 64,
    NEAREST_AMONG = 32, /* TEXT_NEAREST looks at this many of the user's latest items */
};
enum { ANY_TIME, FUTURE, HEADS };

/* Each head's logit is x @ direct + relu(x @ hidden + biases) @ output, where x is
   sign(f) * log(1 + |f| * scales) of the features f. Ranker's file holds this as one array. */
typedef struct {
    vec scales[FEATURES / LANES];
    vec hidden[FEATURES][HIDDEN / LANES];
    vec biases[HIDDEN / LANES];
    vec output[HEADS][HIDDEN / LANES];
    vec direct[HEADS][FEATURES / LANES];
} Network;

typedef struct {
    Graph graph;
    VectorsView spectral, periods, item_texts, audiences; /* (n_items,) */
    VectorsView user_texts;                               /* (n_users,) */
    const float *item_facts;                              /* (n_items, N_ITEM_FACTS) */
} Tables;

/* Sums over the user's history. */
typedef struct {
    vec spectral[ROW], spectral_liked[ROW], spectral_lately[ROW], spectral_last[ROW];
    vec periods[ROW];
    vec text[ROW], text_lately_liked[ROW];
    float facts[N_USER_FACTS];
    float latest_age;
    int64_t n_latest;
} Profile;

/* What is known of the user at hand. */
typedef struct {
    Profile profile;
    vec own_text[ROW];
    vec latest_texts[NEAREST_AMONG][ROW];
    vec relative_scales[SIGNALS / LANES];
    float rows[PLACES][FEATURES]; /* the shortlist's features */
    float logits[PLACES][HEADS];
    float offsets[HEADS]; /* turn each head's logits into its part of the mixture */
} Query;

INLINE void describe_user(const Tables *tables, const Walk *walk, int32_t user, Query *query) {
    const Graph *graph = &tables->graph;
    const float n_rows = walk->stop_row - walk->first_row;
    Profile *profile = &query->profile;
    memset(profile, 0, sizeof *profile);
    load_unit_row(query->own_text, tables->user_texts, user);

    for (int64_t row = walk->first_row; row < walk->stop_row; row++) {
        const int32_t item = graph->histories.targets[row];
        const float liking = graph->histories.values[row * HISTORY_COLUMNS + LIKING];
        const float age = fminf(fabsf(graph->histories.values[row * HISTORY_COLUMNS + AGE]), 1);
        const float late = lateness(graph, walk, row);
        const int64_t place_from_end = walk->stop_row - row;
        vec vector[ROW];
        load_row(vector, tables->spectral, item);
        add_row(profile->spectral, vector, 1);
        add_row(profile->spectral_liked, vector, liking * liking);
        if (tables->periods.codes) {
            add_row(profile->spectral_lately, vector, late);
            add_row(profile->spectral_last, vector, 1.f / place_from_end);
            ((float *)profile->periods)[(int)fminf(age * WIDTH, WIDTH - 1)] += 1 / n_rows;
        }
        if (tables->item_texts.codes) {
            load_unit_row(vector, tables->item_texts, item);
            add_row(profile->text, vector, 1);
            add_row(profile->text_lately_liked, vector, liking * late);
            if (place_from_end <= NEAREST_AMONG)
                memcpy(query->latest_texts[profile->n_latest++], vector, sizeof vector);
        }
        profile->latest_age = age;
        profile->facts[MEAN_LIKING] += liking / n_rows;
        profile->facts[MEAN_LOG_DEGREE] += logf(1 + graph->degrees[item]) / n_rows;
        profile->facts[MEAN_AGE] += age / n_rows;
        profile->facts[FIRST_AGE] = fmaxf(profile->facts[FIRST_AGE], age);
    }
    profile->facts[N_ROWS] = n_rows;
    profile->facts[LOG_LATEST_AGE] = logf(0.002f + profile->latest_age);
    normalise_row(profile->text);
    normalise_row(profile->text_lately_liked);
}

INLINE float dot_leading(const vec *a, const vec *b, int directions) {
    return total(products(a, b, directions / LANES))[0];
}

INLINE void compare_texts(const Tables *tables, const Query *query, int32_t item, float *features) {
    const Profile *profile = &query->profile;
    vec vector[ROW];
    load_unit_row(vector, tables->item_texts, item);
    features[TEXT_PROFILE] = dot_rows(vector, profile->text);
    features[TEXT_PROFILE_COARSE] = dot_leading(vector, profile->text, 16);
    features[TEXT_LATELY_LIKED] = dot_rows(vector, profile->text_lately_liked);
    features[TEXT_OWN] = dot_rows(vector, query->own_text);
    features[TEXT_OWN_COARSE] = dot_leading(vector, query->own_text, 16);
    for (int64_t n = 0; n < profile->n_latest; n++) {
        const float cosine = dot_rows(vector, query->latest_texts[n]);
        if (cosine > features[TEXT_NEAREST]) features[TEXT_NEAREST] = cosine;
    }
    load_row(vector, tables->audiences, item);
    features[AUDIENCE_OWN_SUM] = dot_rows(vector, query->own_text);
    normalise_row(vector);
    features[AUDIENCE_OWN] = dot_rows(vector, query->own_text);
    features[AUDIENCE_PROFILE] = dot_rows(vector, profile->text);
}

/* Write all of an item's features but the relative ones. */
INLINE void describe_pair(const Tables *tables, const Walk *walk, const Query *query, int32_t item,
                          float *features) {
    const Profile *profile = &query->profile;
    const float *facts = tables->item_facts + (int64_t)item * N_ITEM_FACTS;
    memcpy(features + ITEM_FACTS, facts, N_ITEM_FACTS * sizeof(float));
    memcpy(features + USER_FACTS, profile->facts, sizeof profile->facts);
    memset(features, 0, SIGNALS * sizeof(float));
    if (walk->slots[item] > 0)
        memcpy(features, walk->signals[walk->slots[item]], sizeof walk->signals[0]);
    else
        features[FIRST_STAGE] = tables->graph.priors[item];
    features[SHARE_OF_COHESION] /= fabsf(facts[COHESION]) + 0.01f;

    vec vector[ROW];
    load_row(vector, tables->spectral, item);
    features[SPECTRAL_COARSE] = dot_leading(vector, profile->spectral, 8);
    features[SPECTRAL_MIDDLE] = dot_leading(vector, profile->spectral, 24);
    features[SPECTRAL_FINE] = dot_rows(vector, profile->spectral);
    features[SPECTRAL_LIKED] = dot_rows(vector, profile->spectral_liked);
    features[SPECTRAL_LATELY] = dot_rows(vector, profile->spectral_lately);
    features[SPECTRAL_LAST] = dot_rows(vector, profile->spectral_last);
    load_row(vector, tables->periods, item);
    features[SAME_PERIOD] = dot_rows(vector, profile->periods);
    if (tables->item_texts.codes) compare_texts(tables, query, item, features);
}

INLINE void add_relative_features(const Query *query, float *features) {
    const vec *signals = (const vec *)features;
    vec *relative = (vec *)(features + RELATIVE);
    for (int v = 0; v < SIGNALS / LANES; v++) relative[v] = signals[v] * query->relative_scales[v];
}

INLINE void describe_shortlist(const Tables *tables, const Walk *walk, Query *query) {
    vec squares[SIGNALS / LANES] = {{0}};
    for (int64_t n = 0; n < walk->n_shortlisted; n++) {
        describe_pair(tables, walk, query, walk->shortlist[n].index, query->rows[n]);
        const vec *signals = (const vec *)query->rows[n];
        if (n >= walk->n_ranked_listed) continue;
        for (int v = 0; v < SIGNALS / LANES; v++) squares[v] += signals[v] * signals[v];
    }
    for (int k = 0; k < SIGNALS; k++) {
        const float square = squares[k / LANES][k % LANES];
        const float scale = square > 1e-20f ? sqrtf(walk->n_ranked_listed / square) : 0;
        ((float *)query->relative_scales)[k] = scale;
    }
    for (int64_t n = 0; n < walk->n_shortlisted; n++) add_relative_features(query, query->rows[n]);
}

INLINE void run_network(const Network *network, const float *features, float *logits) {
    vec inputs[FEATURES / LANES];
    for (int v = 0; v < FEATURES / LANES; v++) {
        const vec raw = ((const vec *)features)[v];
        inputs[v] = times_sign(logarithm(1 + magnitude(raw) * network->scales[v]), raw);
    }
    vec hidden[HIDDEN / LANES];
    for (int v = 0; v < HIDDEN / LANES; v++) hidden[v] = network->biases[v];
    for (int k = 0; k < FEATURES; k++) {
        const float input = ((const float *)inputs)[k];
        for (int v = 0; v < HIDDEN / LANES; v++) hidden[v] += input * network->hidden[k][v];
    }
    for (int v = 0; v < HIDDEN / LANES; v++) hidden[v] = larger(hidden[v], splat(0));
    for (int head = 0; head < HEADS; head++) {
        const vec direct = products(inputs, network->direct[head], FEATURES / LANES);
        logits[head] = total(direct + products(hidden, network->output[head], HIDDEN / LANES))[0];
    }
}

/* Each head is a softmax over the shortlist, scaled so that an average item there has 1. */
INLINE void weigh_heads(const Walk *walk, float future_weight, Query *query) {
    /* What is popular now says less about a user who has long been away. */
    const float future = powf(future_weight, 1 + 5 * query->profile.latest_age);
    const float shares[HEADS] = {[ANY_TIME] = 1 - future, [FUTURE] = future};
    const int64_t size = walk->n_ranked_listed;
    for (int head = 0; head < HEADS; head++) {
        float top = size ? -INFINITY : 0;
        for (int64_t n = 0; n < size; n++) top = fmaxf(top, query->logits[n][head]);
        float mean = size ? 0 : 1;
        for (int64_t n = 0; n < size; n++) mean += expf(query->logits[n][head] - top) / size;
        query->offsets[head] = logf(shares[head] / mean) - top;
    }
}

/* The logarithm of the mixture of the two heads. */
INLINE double mixed_score(const Query *query, const float *logits) {
    const float any_time = logits[ANY_TIME] + query->offsets[ANY_TIME];
    const float future = logits[FUTURE] + query->offsets[FUTURE];
    return fmaxf(any_time, future) + log1pf(expf(-fabsf(any_time - future)));
}

/* One user's work. Any of the arrays may be NULL, and is then left out. */
typedef struct {
    const Tables *tables;
    const Network *network;
    float future_weight;
    Walk *walk;
    Query *query;
    int32_t user;
    int32_t *listed;        /* (PLACES,), written: the shortlist */
    float *listed_features; /* (PLACES, FEATURES), written */
    double *listed_scores;  /* (PLACES,), written */
    /* Further rows to score. Either `items` gives them, or else `features` does. */
    int64_t n_further;
    const int32_t *items; /* (n_further,) */
    float *features;      /* (n_further, FEATURES), written if there are `items` */
    double *scores;       /* (n_further,), written */
    uint8_t *is_listed;   /* (n_further,), written: whether shortlisted, or the user's own */
} UserJob;

INLINE void score_further_rows(UserJob *job) {
    const Walk *walk = job->walk;
    for (int64_t n = 0; n < job->n_further; n++) {
        float scratch[FEATURES];
        float *features = job->features ? job->features + n * FEATURES : scratch;
        if (job->items) {
            const int32_t item = job->items[n];
            describe_pair(job->tables, walk, job->query, item, features);
            add_relative_features(job->query, features);
            int is_listed = walk->slots[item] == SEEN;
            for (int64_t k = 0; walk->slots[item] > 0 && k < walk->n_shortlisted; k++)
                is_listed |= walk->shortlist[k].index == item;
            job->is_listed[n] = is_listed;
        }
        float logits[HEADS];
        run_network(job->network, features, logits);
        job->scores[n] = mixed_score(job->query, logits);
    }
}

INLINE double serve_user_body(UserJob *job) {
    Walk *walk = job->walk;
    Query *query = job->query;
    start_walk(&job->tables->graph, walk, job->user);
    describe_user(job->tables, walk, job->user, query);
    describe_shortlist(job->tables, walk, query);
    const int64_t size = walk->n_shortlisted;
    for (int64_t n = 0; job->listed && n < size; n++) job->listed[n] = walk->shortlist[n].index;
    if (job->listed_features)
        memcpy(job->listed_features, query->rows, size * sizeof query->rows[0]);
    if (job->network) {
        for (int64_t n = 0; n < size; n++)
            run_network(job->network, query->rows[n], query->logits[n]);
        weigh_heads(walk, job->future_weight, query);
        for (int64_t n = 0; job->listed_scores && n < size; n++)
            job->listed_scores[n] = mixed_score(query, query->logits[n]);
        score_further_rows(job);
    }
    end_walk(&job->tables->graph, walk, job->user);
    return 0;
}
DISPATCH(serve_user, UserJob)
