/* CMLE's word level and projection level, both trained by negative sampling.

   Symbols and equation numbers are those of Zhang, Yuan, Han and Wang, IJCAI 2016. Each embedding
   is a row of `vectors` vectors, which is `width` floats. */
#pragma once
#include "random.h"

enum {
    MAX_TARGETS = 64, /* the positive and the negatives of one step */
    MAX_WINDOW = 64,
    DEFAULT_TARGETS = 6, /* with the paper's five negatives */
    N_SIDES = 2,         /* users, then items */
};

/* ---- Negative sampling, which stands in for the softmax of Eq. 6 and Eq. 8 ---- */

/* One bucket of an alias table. */
typedef struct {
    uint32_t threshold; /* 32 random bits below this draw the bucket's own index */
    uint32_t alias;     /* the index that is drawn otherwise */
} Bucket;

/* The distribution from which negatives are drawn. */
typedef struct {
    const Bucket *buckets; /* (size,) */
    uint32_t size;
    const float *offsets; /* (size,) what NCE subtracts from each row's logit, or NULL */
} Noise;

/* Write the positive row and then the negatives to `targets`, and start to load those rows of
   `table`, which lie `stride` vectors apart. */
INLINE void draw_targets(int32_t *targets, int32_t positive, int n_targets, Noise noise,
                         uint64_t *stream, const vec *table, int64_t stride, int vectors) {
    targets[0] = positive;
    for (int j = 1; j < n_targets; j++) {
        const uint64_t bits = next_bits(stream);
        const uint32_t own = index_below(bits, noise.size);
        const Bucket bucket = noise.buckets[own];
        /* A mask, because the processor could not predict a branch. */
        const uint32_t is_own = -(uint32_t)((uint32_t)bits < bucket.threshold);
        targets[j] = (own & is_own) | (bucket.alias & ~is_own);
    }
    for (int j = 0; j < n_targets; j++) prefetch_row(table + targets[j] * stride, vectors);
}

/* One step of gradient ascent on log sigmoid(s) for the positive, which is the first target, plus
   log sigmoid(-s) for each negative. For the row of each target,

       s      = x . row - offset
       g      = rate * (label - sigmoid(s))     the label is 1 for the positive, and otherwise 0
       x_step += g * row
       row    += g * x

   `row_offsets`, unless NULL, gives each row its own offset. A negative that is the positive's row
   is skipped. `targets` has MAX_TARGETS valid entries, since it is read in whole vectors. */
INLINE void negative_sampling_step(const vec *restrict x, vec *restrict x_step, vec *restrict table,
                                   int64_t stride, const int32_t *targets, int n_targets,
                                   float rate, float offset, const float *row_offsets,
                                   int vectors) {
    float g[MAX_TARGETS];
    /* Each lane takes one target. */
    for (int first = 0; first < n_targets; first += LANES) {
        vec offsets = splat(offset);
        if (row_offsets)
            for (int j = 0; j < LANES; j++) offsets[j] = row_offsets[targets[first + j]];
        vec partial_dots[LANES];
        for (int j = 0; j < LANES; j++) {
            partial_dots[j] = splat(0);
            if (first + j < n_targets)
                partial_dots[j] = products(x, table + targets[first + j] * stride, vectors);
        }
        const ivec is_positive = LANE_INDEX + first == 0;
        const ivec is_negative = *(const ivec *)(targets + first) != targets[0];
        const ivec is_used = is_positive | is_negative;
        const vec rate_times_label = keep_where(is_positive, splat(rate));
        const vec minus_s = offsets - totals(partial_dots);
        const vec rate_times_sigmoid = rate / (1.f + exponential(minus_s));
        *(vec *)(g + first) = keep_where(is_used, rate_times_label - rate_times_sigmoid);
    }
    for (int j = 0; j < n_targets; j++) {
        vec *row = table + targets[j] * stride;
        for (int v = 0; v < vectors; v++) {
            const vec before = row[v];
            x_step[v] += g[j] * before;
            row[v] = before + g[j] * x[v];
        }
    }
}

/* ---- The word level (Eq. 9): predict each word from its context and its review ---- */

typedef struct {
    const int32_t *tokens;  /* the texts, end to end */
    const int32_t *word_of; /* each token's word, or -1 if it is not in the vocabulary */
    const int64_t *starts;  /* (n_reviews,) where each review starts in `tokens` */
    const int64_t *stops;   /* (n_reviews,) and where it stops */
    const int64_t *order;   /* (n_visits,) the reviews to visit */
    int64_t n_visits;
    const float *keep_chances; /* (n_words,) a word's chance to survive subsampling, or NULL */
    float *reviews;            /* (n_reviews, width) w_d, written */
    float *inputs;             /* (n_words, width) e, written */
    float *outputs;            /* (n_words, width) e_hat, written */
    Noise noise;
    int window; /* c, the number of context words on each side */
    int n_targets;
    int vectors;
    float rate;
    uint64_t seed;
    int32_t *words;   /* scratch for the words of the longest review */
    float *rings;     /* (2 * ring_size, width) scratch for two ring buffers */
    int ring_size;    /* a power of two above 2 * window + 1 */
    int hold_reviews; /* keep w_d still during its review, then replace it by its summed steps */
} WordJob;

/* Write to `job->words` those of a review's words that are in the vocabulary and that survive
   subsampling. Return their number. */
INLINE int64_t gather_words(const WordJob *job, int64_t review, uint64_t *stream) {
    int64_t length = 0;
    for (int64_t n = job->starts[review]; n < job->stops[review]; n++) {
        const int32_t word = job->word_of[job->tokens[n]];
        if (word < 0) continue;
        job->words[length] = word;
        const int is_kept =
            !job->keep_chances || unit_interval(next_bits(stream)) < job->keep_chances[word];
        length += is_kept;
    }
    return length;
}

/* The row of a ring buffer that belongs to a position in the review. `mask` is its size less 1. */
INLINE vec *ring_row(vec *ring, int64_t position, int64_t mask, int vectors) {
    return ring + (position & mask) * vectors;
}

/* Train on the `length` words in `job->words`, whose review has the vector w_d. At position k,

       v_bar = w_d + mean of e over the context, the words within c of k    (Eq. 7)
       ascend log p(word k | v_bar), whose logits are e_hat . v_bar         (Eq. 6)

   w_d takes the whole of v_bar's step, and the context's words share it equally (Eq. 13).

   A word's e is read once, as it enters the window, and written once, as it leaves. Two running
   sums thus replace two passes over the window at every position.

   `is_default` is a constant. It promises that there is neither NCE nor a held review. */
INLINE void learn_review(const WordJob *job, vec *restrict w_d, int64_t length, uint64_t *stream,
                         int n_targets, int is_default, int vectors) {
    const int32_t *words = job->words;
    const int64_t c = job->window;
    const int64_t mask = job->ring_size - 1;
    const Noise noise = job->noise;
    const float rate = job->rate;
    vec *restrict inputs = (vec *)job->inputs;
    vec *restrict outputs = (vec *)job->outputs;
    /* For each position: its word's e on entering, and the step that it gives to its context. */
    vec *restrict e_ring = (vec *)job->rings;
    vec *restrict step_ring = e_ring + job->ring_size * vectors;
    vec e_sum[MAX_VECTORS];    /* of e_ring, from k - c to k + c */
    vec step_sum[MAX_VECTORS]; /* of step_ring, from k - 2c to k */
    vec v_bar[MAX_VECTORS];
    vec v_bar_step[MAX_VECTORS];
    vec held_w_d[MAX_VECTORS];
    const int is_held = !is_default && job->hold_reviews;
    /* For even and for odd k. They are drawn one position ahead, so that their rows can load. */
    int32_t targets[2][MAX_TARGETS] = {{0}};

    for (int v = 0; v < vectors; v++) {
        step_sum[v] = splat(0);
        e_sum[v] = splat(0);
    }
    if (is_held) {
        for (int v = 0; v < vectors; v++) {
            held_w_d[v] = w_d[v];
            w_d[v] = splat(0);
        }
    }
    if (!length) return;
    draw_targets(targets[0], words[0], n_targets, noise, stream, outputs, vectors, vectors);

    for (int64_t k = -c; k < length + c; k++) {
        const int64_t entering = k + c;
        const int64_t leaving = k - c;

        /* A word enters the window. */
        if (entering + 2 < length)
            prefetch_row(inputs + (int64_t)words[entering + 2] * vectors, vectors);
        if (entering < length) {
            const vec *e = inputs + (int64_t)words[entering] * vectors;
            for (int v = 0; v < vectors; v++) {
                const vec value = e[v];
                ring_row(e_ring, entering, mask, vectors)[v] = value;
                e_sum[v] += value;
            }
        }

        /* The word at the centre is predicted. */
        if (k >= 0 && k < length) {
            if (k + 1 < length)
                draw_targets(targets[(k + 1) & 1], words[k + 1], n_targets, noise, stream, outputs,
                             vectors, vectors);
            const int64_t last = entering < length ? entering : length - 1;
            const int64_t first = leaving > 0 ? leaving : 0;
            const int64_t n_context = last - first;
            const float share = n_context ? 1.f / n_context : 0;
            for (int v = 0; v < vectors; v++) {
                const vec review = is_held ? held_w_d[v] : w_d[v];
                const vec context_sum = e_sum[v] - ring_row(e_ring, k, mask, vectors)[v];
                v_bar[v] = review + share * context_sum;
                v_bar_step[v] = splat(0);
            }
            const float *row_offsets = is_default ? NULL : noise.offsets;
            negative_sampling_step(v_bar, v_bar_step, outputs, vectors, targets[k & 1], n_targets,
                                   rate, 0, row_offsets, vectors);
            for (int v = 0; v < vectors; v++) {
                w_d[v] += v_bar_step[v];
                const vec context_step = share * v_bar_step[v];
                ring_row(step_ring, k, mask, vectors)[v] = context_step;
                step_sum[v] += context_step;
            }
        }

        /* A word leaves the window, and takes the steps of all the other positions within c. */
        if (leaving >= 0) {
            vec *e = inputs + (int64_t)words[leaving] * vectors;
            for (int v = 0; v < vectors; v++) {
                e[v] += step_sum[v] - ring_row(step_ring, leaving, mask, vectors)[v];
                e_sum[v] -= ring_row(e_ring, leaving, mask, vectors)[v];
            }
            if (leaving >= c)
                for (int v = 0; v < vectors; v++)
                    step_sum[v] -= ring_row(step_ring, leaving - c, mask, vectors)[v];
        }
    }
}

/* Train on each review in `job->order`. Return the number of words that were trained on. */
INLINE double learn_reviews(const WordJob *job, int n_targets, int is_default, int vectors) {
    int64_t n_words = 0;
    for (int64_t n = 0; n < job->n_visits; n++) {
        const int64_t review = job->order[n];
        uint64_t stream = open_stream(job->seed, review);
        const int64_t length = gather_words(job, review, &stream);
        vec *w_d = (vec *)job->reviews + review * vectors;
        learn_review(job, w_d, length, &stream, n_targets, is_default, vectors);
        n_words += length;
    }
    return n_words;
}

/* The default settings get versions of their own, in which the loops unroll. */
INLINE double learn_words_body(WordJob *job) {
    if (job->n_targets != DEFAULT_TARGETS || job->hold_reviews || job->noise.offsets)
        return learn_reviews(job, job->n_targets, 0, job->vectors);
    RETURN_FOR_WIDTH(job->vectors, learn_reviews, job, DEFAULT_TARGETS, 1)
}
DISPATCH(learn_words, WordJob)

/* ---- The projection level (Eq. 10): predict each review's user and item from its vector ---- */

typedef struct {
    const int64_t *order; /* (n_visits,) the reviews to visit */
    int64_t n_visits;
    const int32_t *ids[N_SIDES]; /* (n_reviews,) each review's user and item */
    float *reviews;              /* (n_reviews, width) w_d, written */
    float *tables[N_SIDES];      /* (n_ids, width + LANES) w_u and w_v, written */
    Noise noise[N_SIDES];
    int n_targets;
    int vectors;
    float rate;
    uint64_t seed;
} ProjectionJob;

/* Draw a review's targets on both sides, and start to load their rows and its own. */
INLINE void draw_ids(const ProjectionJob *job, int64_t review, int32_t targets[][MAX_TARGETS],
                     int vectors) {
    const int64_t stride = vectors + 1; /* rows end with the rating level's bias */
    uint64_t stream = open_stream(job->seed, review);
    prefetch_row((vec *)job->reviews + review * vectors, vectors);
    for (int side = 0; side < N_SIDES; side++)
        draw_targets(targets[side], job->ids[side][review], job->n_targets, job->noise[side],
                     &stream, (vec *)job->tables[side], stride, vectors);
}

/* Ascend log p(u | d) + log p(v | d), whose logits are w_d . w_u and w_d . w_v (Eq. 8). */
INLINE void project_review(const ProjectionJob *job, int64_t review, int32_t targets[][MAX_TARGETS],
                           float rate, float offset, int vectors) {
    vec *w_d = (vec *)job->reviews + review * vectors;
    vec w_d_step[MAX_VECTORS];
    for (int v = 0; v < vectors; v++) w_d_step[v] = splat(0);
    for (int side = 0; side < N_SIDES; side++)
        negative_sampling_step(w_d, w_d_step, (vec *)job->tables[side], vectors + 1, targets[side],
                               job->n_targets, rate, offset, job->noise[side].offsets, vectors);
    for (int v = 0; v < vectors; v++) w_d[v] += w_d_step[v];
}

/* Take that step for each review in `job->order`. */
INLINE double project(const ProjectionJob *job, int vectors) {
    /* For even and for odd n. They are drawn one visit ahead, so that their rows can load. */
    int32_t targets[2][N_SIDES][MAX_TARGETS] = {{{0}}};
    /* The log odds against a positive. Without them, users and items would learn those odds as one
       shared direction, whose product shifts every predicted rating. */
    const float offset = logf(job->n_targets - 1);
    for (int64_t n = -1; n < job->n_visits; n++) {
        if (n + 1 < job->n_visits) draw_ids(job, job->order[n + 1], targets[(n + 1) & 1], vectors);
        if (n >= 0) project_review(job, job->order[n], targets[n & 1], job->rate, offset, vectors);
    }
    return 0;
}

INLINE double project_reviews_body(ProjectionJob *job) {
    RETURN_FOR_WIDTH(job->vectors, project, job)
}
DISPATCH(project_reviews, ProjectionJob)

/* ---- The paper's own order (Eq. 13): one review's projection, and then its rating ---- */

enum { VISITS_AHEAD = 8 };

typedef struct {
    ProjectionJob projection;    /* its order, ids and tables serve the ratings too */
    const uint8_t *is_projected; /* (n_reviews,), or NULL for the ratings alone */
    const float *ratings;        /* (n_reviews,) */
    float alpha;
    float first_rate; /* the rate falls evenly from this toward `last_rate` */
    float last_rate;
    float l2;
    float bias_l2;
    int learns_biases;
    int learns_global_bias;
    double global_bias; /* g, written */
} InstanceJob;

/* Take one plain step for each review, and return the sum of the squared errors before them. */
INLINE double learn_instances_of_width(InstanceJob *job, int vectors) {
    const ProjectionJob *projection = &job->projection;
    const int64_t *order = projection->order;
    const int64_t n_visits = projection->n_visits;
    const int32_t *users = projection->ids[0];
    const int32_t *items = projection->ids[1];
    vec *user_rows = (vec *)projection->tables[0];
    vec *item_rows = (vec *)projection->tables[1];
    const int64_t stride = vectors + 1;
    const float fall = (job->first_rate - job->last_rate) / n_visits;
    int32_t targets[N_SIDES][MAX_TARGETS] = {{0}};
    double g = job->global_bias;
    double squared_error = 0;
    for (int64_t n = 0; n < n_visits; n++) {
        if (n + VISITS_AHEAD < n_visits) {
            const int64_t later = order[n + VISITS_AHEAD];
            prefetch_row(user_rows + stride * users[later], stride);
            prefetch_row(item_rows + stride * items[later], stride);
            __builtin_prefetch(job->ratings + later);
        }
        const int64_t review = order[n];
        const float rate = job->first_rate - fall * n;
        if (job->is_projected && job->is_projected[review]) {
            draw_ids(projection, review, targets, vectors);
            project_review(projection, review, targets, job->alpha * rate, 0, vectors);
        }

        vec *w_u = user_rows + stride * users[review];
        vec *w_v = item_rows + stride * items[review];
        float *b_u = (float *)(w_u + vectors);
        float *b_v = (float *)(w_v + vectors);
        const float product = total(products(w_u, w_v, vectors))[0];
        const float error = job->ratings[review] - product - *b_u - *b_v - (float)g;
        const float step = rate * error;
        if (job->learns_global_bias) g += step;
        if (job->learns_biases) {
            *b_u += step - rate * job->bias_l2 * *b_u;
            *b_v += step - rate * job->bias_l2 * *b_v;
        }
        const float kept = 1 - rate * job->l2;
        for (int v = 0; v < vectors; v++) {
            const vec old_w_u = w_u[v];
            w_u[v] = kept * old_w_u + step * w_v[v];
            w_v[v] = kept * w_v[v] + step * old_w_u;
        }
        squared_error += error * error;
    }
    job->global_bias = g;
    return squared_error;
}

INLINE double learn_instances_body(InstanceJob *job) {
    RETURN_FOR_WIDTH(job->projection.vectors, learn_instances_of_width, job)
}
DISPATCH(learn_instances, InstanceJob)

/* ---- Merging the shards' copies of a table of word vectors ---- */

typedef struct {
    float *copies;        /* (n_shards, n_rows, width) written */
    float *merged;        /* (n_rows, width) written */
    const float *weights; /* (n_rows,) */
    int64_t n_shards;
    int64_t n_rows;
    int64_t first; /* the rows from `first` up to `stop` are merged */
    int64_t stop;
    int vectors;
} MergeJob;

/* merged += weight * sum of (copy - merged), in the shards' order. Then each copy = merged. */
INLINE double merge_shards_body(MergeJob *job) {
    vec *copies = (vec *)job->copies;
    vec *merged = (vec *)job->merged;
    const int64_t vectors = job->vectors;
    const int64_t copy_size = job->n_rows * vectors;
    const int64_t n_shards = job->n_shards;
    for (int64_t row = job->first; row < job->stop; row++) {
        const float weight = job->weights[row];
        for (int64_t v = row * vectors; v < (row + 1) * vectors; v++) {
            vec change = {0};
            const vec before = merged[v];
            for (int64_t s = 0; s < n_shards; s++) change += copies[s * copy_size + v] - before;
            const vec after = before + weight * change;
            merged[v] = after;
            for (int64_t s = 0; s < n_shards; s++) copies[s * copy_size + v] = after;
        }
    }
    return 0;
}
DISPATCH(merge_shards, MergeJob)
