/* CMLE's word level and projection level, both trained by negative sampling. */
#pragma once
#include "random.h"

enum { MAX_TARGETS = 64, MAX_WINDOW = 64 };

/* One bucket of an alias table: its own index below `threshold`, otherwise `alias`. */
typedef struct {
    uint32_t threshold, alias;
} Bucket;

typedef struct {
    const Bucket *buckets;
    uint32_t size;
    const float *offsets; /* what NCE subtracts from each row's logit, or NULL */
} Noise;

/* Write the positive row and the sampled ones, and start loading them. */
INLINE void draw_targets(int32_t *targets, int32_t positive, int n_targets, Noise noise,
                         uint64_t *stream, const vec *table, int64_t stride, int vectors) {
    targets[0] = positive;
    for (int j = 1; j < n_targets; j++) {
        uint64_t bits = next_bits(stream);
        uint32_t own = index_below(bits, noise.size);
        Bucket bucket = noise.buckets[own];
        uint32_t stay = -(uint32_t)((uint32_t)bits < bucket.threshold); /* a branch would miss */
        targets[j] = (own & stay) | (bucket.alias & ~stay);
    }
    for (int j = 0; j < n_targets; j++) prefetch_row(table + targets[j] * stride, vectors);
}

/* With s = x . row - offset, ascend log sigmoid(s) for the positive and log sigmoid(-s) for the
   negatives: move the rows, and add x's step to `step`. A negative equal to the positive is skipped. */
INLINE void contrast(const vec *restrict x, vec *restrict step, vec *restrict table,
                     int64_t stride, const int32_t *targets, int n_targets, float rate,
                     float offset, const float *offsets, int vectors) {
    float pulls[MAX_TARGETS];
    for (int first = 0; first < n_targets; first += LANES) {
        vec sums[LANES], threshold = splat(offset);
        if (offsets)
            for (int j = 0; j < LANES; j++) threshold[j] = offsets[targets[first + j]];
        for (int j = 0; j < LANES; j++) {
            sums[j] = splat(0);
            if (first + j < n_targets)
                sums[j] = products(x, table + targets[first + j] * stride, vectors);
        }
        ivec positive = LANE_INDEX + first == 0;
        ivec counts = positive | (*(const ivec *)(targets + first) != targets[0]);
        vec pull = keep_where(positive, splat(rate)) - rate / (1.f + exponential(threshold - totals(sums)));
        *(vec *)(pulls + first) = keep_where(counts, pull);
    }
    for (int j = 0; j < n_targets; j++) {
        vec *row = table + targets[j] * stride;
        for (int v = 0; v < vectors; v++) {
            vec old = row[v];
            step[v] += pulls[j] * old;
            row[v] = old + pulls[j] * x[v];
        }
    }
}

typedef struct {
    const int32_t *tokens, *word_of;
    const int64_t *starts, *stops;
    const int64_t *order; /* the reviews to visit */
    int64_t n_reviews;
    const float *keep; /* each word's chance to survive subsampling, or NULL */
    float *reviews, *inputs, *outputs;
    Noise noise;
    int window, n_targets, vectors;
    float rate;
    uint64_t seed;
    int32_t *words; /* scratch: the longest review */
    float *rings;   /* scratch: 2 * ring_size rows */
    int ring_size;  /* a power of two above 2 * window + 1 */
    int hold;       /* keep each review's vector still, then replace it by the sum of its steps */
} WordJob;

INLINE int64_t gather_words(const WordJob *job, int64_t review, uint64_t *stream) {
    int64_t length = 0;
    for (int64_t n = job->starts[review]; n < job->stops[review]; n++) {
        int32_t word = job->word_of[job->tokens[n]];
        if (word < 0) continue;
        job->words[length] = word;
        length += !job->keep || unit_interval(next_bits(stream)) < job->keep[word];
    }
    return length;
}

/* A word's input vector is read once as it enters the window and written once as it leaves, so
   running sums replace two passes over the window at every token. */
INLINE void learn_review(const WordJob *job, vec *restrict review, int64_t length,
                         uint64_t *stream, int n_targets, int plain, int vectors) {
    const int32_t *words = job->words;
    const int64_t window = job->window, wrap = job->ring_size - 1;
    const Noise noise = job->noise;
    const float rate = job->rate;
    vec *restrict inputs = (vec *)job->inputs, *restrict outputs = (vec *)job->outputs;
    vec *restrict seen = (vec *)job->rings, *restrict owed = seen + job->ring_size * vectors;
    vec seen_sum[MAX_VECTORS], owed_sum[MAX_VECTORS], hidden[MAX_VECTORS], step[MAX_VECTORS];
    vec held[MAX_VECTORS];
    const int hold = !plain && job->hold;
    int32_t targets[2][MAX_TARGETS] = {{0}};
#define AT(ring, position) (ring + ((position) & wrap) * vectors)
#define EACH for (int v = 0; v < vectors; v++)
    EACH seen_sum[v] = owed_sum[v] = splat(0);
    if (hold) EACH held[v] = review[v], review[v] = splat(0);
    if (!length) return;
    draw_targets(targets[0], words[0], n_targets, noise, stream, outputs, vectors, vectors);
    for (int64_t t = -window; t < length + window; t++) {
        const int64_t entering = t + window, leaving = t - window;
        if (entering + 2 < length) prefetch_row(inputs + (int64_t)words[entering + 2] * vectors, vectors);
        if (entering < length) {
            const vec *row = inputs + (int64_t)words[entering] * vectors;
            EACH seen_sum[v] += AT(seen, entering)[v] = row[v];
        }
        if (t >= 0 && t < length) {
            if (t + 1 < length)
                draw_targets(targets[(t + 1) & 1], words[t + 1], n_targets, noise, stream, outputs,
                             vectors, vectors);
            int64_t context = (entering < length ? entering : length - 1) - (leaving > 0 ? leaving : 0);
            float share = context ? 1.f / context : 0;
            EACH {
                hidden[v] = (hold ? held[v] : review[v]) + share * (seen_sum[v] - AT(seen, t)[v]);
                step[v] = splat(0);
            }
            contrast(hidden, step, outputs, vectors, targets[t & 1], n_targets, rate, 0,
                     plain ? NULL : noise.offsets, vectors);
            EACH {
                review[v] += step[v];
                owed_sum[v] += AT(owed, t)[v] = share * step[v];
            }
        }
        if (leaving >= 0) {
            vec *row = inputs + (int64_t)words[leaving] * vectors;
            EACH {
                row[v] += owed_sum[v] - AT(owed, leaving)[v];
                seen_sum[v] -= AT(seen, leaving)[v];
            }
            if (leaving >= window) EACH owed_sum[v] -= AT(owed, leaving - window)[v];
        }
    }
#undef AT
#undef EACH
}

INLINE double learn_reviews(const WordJob *job, int n_targets, int plain, int vectors) {
    int64_t n_words = 0;
    for (int64_t n = 0; n < job->n_reviews; n++) {
        int64_t review = job->order[n];
        uint64_t stream = open_stream(job->seed, review);
        int64_t length = gather_words(job, review, &stream);
        vec *vector = (vec *)job->reviews + review * vectors;
        learn_review(job, vector, length, &stream, n_targets, plain, vectors);
        n_words += length;
    }
    return n_words;
}

INLINE double learn_words_body(WordJob *job) {
    if (job->n_targets != 6 || job->hold || job->noise.offsets)
        return learn_reviews(job, job->n_targets, 0, job->vectors);
    RETURN_FOR_WIDTH(job->vectors, learn_reviews, job, 6, 1)
}
DISPATCH(learn_words, WordJob)

typedef struct {
    const int64_t *order;
    int64_t n_reviews;
    const int32_t *ids[2]; /* each review's user and item */
    float *reviews, *rows[2];
    Noise noise[2];
    int n_targets, vectors;
    float rate;
    uint64_t seed;
} ProjectionJob;

INLINE double project(const ProjectionJob *job, int vectors) {
    const int64_t stride = vectors + 1; /* rows end with the rating level's bias */
    int32_t targets[2][2][MAX_TARGETS] = {{{0}}};
    /* The odds against a positive. Without them, users and items would learn those odds as one
       shared direction, whose product shifts every predicted rating. */
    const float offset = logf(job->n_targets - 1);
    vec step[MAX_VECTORS];
    for (int64_t n = -1; n < job->n_reviews; n++) {
        if (n + 1 < job->n_reviews) {
            int64_t next = job->order[n + 1];
            uint64_t stream = open_stream(job->seed, next);
            prefetch_row((vec *)job->reviews + next * vectors, vectors);
            for (int side = 0; side < 2; side++)
                draw_targets(targets[(n + 1) & 1][side], job->ids[side][next], job->n_targets,
                             job->noise[side], &stream, (vec *)job->rows[side], stride, vectors);
        }
        if (n < 0) continue;
        vec *review = (vec *)job->reviews + job->order[n] * vectors;
        for (int v = 0; v < vectors; v++) step[v] = splat(0);
        for (int side = 0; side < 2; side++)
            contrast(review, step, (vec *)job->rows[side], stride, targets[n & 1][side],
                     job->n_targets, job->rate, offset, job->noise[side].offsets, vectors);
        for (int v = 0; v < vectors; v++) review[v] += step[v];
    }
    return 0;
}

INLINE double project_reviews_body(ProjectionJob *job) {
    RETURN_FOR_WIDTH(job->vectors, project, job)
}
DISPATCH(project_reviews, ProjectionJob)

typedef struct {
    float *shards; /* n_shards copies of one table */
    float *merged;
    const float *weights;
    int64_t n_shards, n_rows, first, last;
    int vectors;
} MergeJob;

/* Add the shards' weighted changes to the table in shard order, and hand the result back to all. */
INLINE double merge_shards_body(MergeJob *job) {
    vec *shards = (vec *)job->shards, *merged = (vec *)job->merged;
    const int64_t vectors = job->vectors, size = job->n_rows * vectors, n_shards = job->n_shards;
    for (int64_t row = job->first; row < job->last; row++) {
        const float weight = job->weights[row];
        for (int64_t v = row * vectors; v < (row + 1) * vectors; v++) {
            vec change = {0}, value = merged[v];
            for (int64_t s = 0; s < n_shards; s++) change += shards[s * size + v] - value;
            merged[v] = value += weight * change;
            for (int64_t s = 0; s < n_shards; s++) shards[s * size + v] = value;
        }
    }
    return 0;
}
DISPATCH(merge_shards, MergeJob)
