"""CMLE's projection level, and the paper's steps on ratings. `cmle.pyi` describes the arguments.

Symbols and equation numbers are those of Zhang, Yuan, Han and Wang, IJCAI 2016.
"""

from libc.math cimport logf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from fastrev._kernels.common.cpu cimport LANES, MAX_VECTORS, use_avx2
from fastrev._kernels.common.simd cimport (
    first_lane,
    open_stream,
    prefetch_row,
    products,
    total,
    vec,
)
from fastrev._kernels.models.negatives cimport (
    DEFAULT_TARGETS,
    MAX_TARGETS,
    AliasTable,
    Softmax,
    draw_targets,
    negative_sampling_step,
    row_of,
)

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes, require_width

cdef enum:
    N_SIDES = 2  # users, then items
    VISITS_AHEAD = 8  # how early a review's rows start to load
    PAPER_VECTORS = 5  # the 40 factors that get a version of their own

# The users or the items.
ctypedef struct Side:
    const int32_t *ids  # (n_reviews,) each review's user or item
    Softmax softmax  # w_u or w_v, written. Its rows end with a vector for the bias.

ctypedef struct ProjectionJob:
    const int64_t *order  # (n_visits,) the reviews to visit
    int64_t n_visits
    vec *reviews  # (n_reviews, vectors) w_d, written
    Side side
    float rate
    uint64_t seed

ctypedef struct InstanceJob:
    const int64_t *order  # (n_visits,) the reviews to visit
    int64_t n_visits
    vec *reviews  # (n_reviews, vectors) w_d, written
    Side users
    Side items
    uint64_t seed
    const uint8_t *is_projected  # (n_reviews,), or NULL for the ratings alone
    const float *ratings  # (n_reviews,)
    float alpha
    float first_rate  # the rate falls evenly from this toward `last_rate`
    float last_rate
    float l2
    float bias_l2
    bint learns_biases
    bint learns_global_bias
    double global_bias  # g, written

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(project_reviews)
    DISPATCH_CYTHON(learn_instances)
    """
    double project_reviews(void *job, bint avx2)
    double learn_instances(void *job, bint avx2)


# ---- The projection level (Eq. 10): predict each review's user or item from its vector ----

cdef inline bint is_usual(Side side) noexcept nogil:
    return side.softmax.vectors == PAPER_VECTORS and side.softmax.n_targets == DEFAULT_TARGETS


cdef inline Side with_constants(Side side, bint usual) noexcept nogil:
    """The same side, with constants for those sizes that are known, so that its loops unroll."""
    side.softmax.n_examples = 1
    if usual:
        side.softmax.vectors = PAPER_VECTORS
        side.softmax.n_targets = DEFAULT_TARGETS
    return side


cdef inline vec *own_row(Side side, int64_t review) noexcept nogil:
    return row_of(side.softmax, side.ids[review])


cdef inline void draw_ids(Side side, int32_t *targets, uint64_t *stream) noexcept nogil:
    """Draw a review's negatives, and start to load their rows."""
    cdef int j
    draw_targets(side.softmax, targets, stream)
    for j in range(1, side.softmax.n_targets):
        prefetch_row(row_of(side.softmax, targets[j]), side.softmax.vectors)


cdef inline double project(ProjectionJob job, bint usual) noexcept nogil:
    """Ascend log p(u | d) or log p(v | d), whose logits are w_d . w_u or w_d . w_v (Eq. 8)."""
    cdef Side side = with_constants(job.side, usual)
    cdef int vectors = side.softmax.vectors
    cdef int32_t ring[VISITS_AHEAD][MAX_TARGETS]
    cdef vec step[MAX_VECTORS]
    cdef int32_t *targets
    cdef vec *w_d
    cdef uint64_t stream
    cdef int64_t n, review, v
    memset(ring, 0, sizeof(ring))
    for n in range(-VISITS_AHEAD, job.n_visits):
        targets = ring[(n + VISITS_AHEAD) % VISITS_AHEAD]
        if n >= 0:
            review = job.order[n]
            w_d = job.reviews + review * vectors
            negative_sampling_step(side.softmax, w_d, side.ids + review, targets, job.rate, step)
            for v in range(vectors):
                w_d[v] += step[v]
        if n + VISITS_AHEAD < job.n_visits:
            review = job.order[n + VISITS_AHEAD]
            stream = open_stream(job.seed, review)
            draw_ids(side, targets, &stream)
            prefetch_row(own_row(side, review), vectors)
            prefetch_row(job.reviews + review * vectors, vectors)
    return 0


cdef inline double project_reviews_body "project_reviews_body"(void *task) noexcept nogil:
    cdef ProjectionJob job = (<ProjectionJob *>task)[0]
    return project(job, True) if is_usual(job.side) else project(job, False)


# ---- The paper's own order (Eq. 13): one review's projection, and then its rating ----

cdef inline float learn_rating(
    InstanceJob *job, vec *w_u, vec *w_v, float rating, float rate, int vectors
) noexcept nogil:
    """Take one plain step, and return the error before it."""
    cdef float *b_u = <float *>(w_u + vectors)
    cdef float *b_v = <float *>(w_v + vectors)
    cdef float product = first_lane(total(products(w_u, w_v, vectors)))
    cdef float error = rating - product - b_u[0] - b_v[0] - <float>job.global_bias
    cdef float step = rate * error
    cdef float kept = <float>1 - rate * job.l2
    cdef vec old_w_u
    cdef int v
    if job.learns_global_bias:
        job.global_bias += step
    if job.learns_biases:
        b_u[0] += step - rate * job.bias_l2 * b_u[0]
        b_v[0] += step - rate * job.bias_l2 * b_v[0]
    for v in range(vectors):
        old_w_u = w_u[v]
        w_u[v] = kept * old_w_u + step * w_v[v]
        w_v[v] = kept * w_v[v] + step * old_w_u
    return error


cdef inline void project_on_both(
    Side users, Side items, int64_t review, vec *w_d, uint64_t seed, float rate
) noexcept nogil:
    """Ascend log p(u | d) + log p(v | d) in one step."""
    cdef int32_t targets[N_SIDES][MAX_TARGETS]
    cdef vec steps[N_SIDES][MAX_VECTORS]
    cdef uint64_t stream = open_stream(seed, review)
    cdef int v
    memset(targets, 0, sizeof(targets))
    draw_ids(users, targets[0], &stream)
    draw_ids(items, targets[1], &stream)
    negative_sampling_step(users.softmax, w_d, users.ids + review, targets[0], rate, steps[0])
    negative_sampling_step(items.softmax, w_d, items.ids + review, targets[1], rate, steps[1])
    for v in range(users.softmax.vectors):
        w_d[v] += steps[0][v] + steps[1][v]


cdef inline double learn_in_turn(InstanceJob *job, bint usual) noexcept nogil:
    """Return the sum of the squared errors."""
    cdef Side users = with_constants(job.users, usual)
    cdef Side items = with_constants(job.items, usual)
    cdef int vectors = users.softmax.vectors
    cdef float fall = (job.first_rate - job.last_rate) / job.n_visits
    cdef double squared_error = 0
    cdef int64_t n, review, later
    cdef float rate, error
    cdef vec *w_d
    for n in range(job.n_visits):
        if n + VISITS_AHEAD < job.n_visits:
            later = job.order[n + VISITS_AHEAD]
            prefetch_row(own_row(users, later), vectors + 1)
            prefetch_row(own_row(items, later), vectors + 1)
            prefetch_row(job.ratings + later, 1)
        review = job.order[n]
        rate = job.first_rate - fall * n
        if job.is_projected and job.is_projected[review]:
            w_d = job.reviews + review * vectors
            project_on_both(users, items, review, w_d, job.seed, job.alpha * rate)
        error = learn_rating(
            job, own_row(users, review), own_row(items, review), job.ratings[review], rate, vectors
        )
        squared_error += error * error
    return squared_error


cdef inline double learn_instances_body "learn_instances_body"(void *task) noexcept nogil:
    cdef InstanceJob *job = <InstanceJob *>task
    return learn_in_turn(job, True) if is_usual(job.users) else learn_in_turn(job, False)


# ---- Checking the arguments ----

cdef Side side_of(
    const int64_t[::1] order, const int32_t[::1] ids, float[:, ::1] table, Py_ssize_t n_reviews
) except *:
    """Check the reviews to visit and one side's ids and table, which is all that ratings need."""
    require(ids is not None and table is not None, "a side is missing")
    require(ids.shape[0] == n_reviews, "every review needs an id")
    require(table.shape[1] > LANES, "no factors")
    require_width(table.shape[1] - LANES)
    require_indexes(order, n_reviews, "reviews")
    require_indexes(np.take(ids, order), table.shape[0], "ids")
    cdef Side side
    memset(&side, 0, sizeof(side))
    side.ids = &ids[0]
    side.softmax.rows = <vec *>&table[0, 0]
    side.softmax.stride = table.shape[1] // LANES
    side.softmax.vectors = table.shape[1] // LANES - 1
    side.softmax.n_targets = DEFAULT_TARGETS
    return side


cdef int set_noise(Softmax *softmax, Py_ssize_t n_rows, AliasTable noise, int negatives) except -1:
    """Check what the projection needs beyond `side_of`, and point the softmax to it."""
    require(noise is not None and noise.noise.size == n_rows, "rows do not match the noise")
    require(0 < negatives < MAX_TARGETS, "negatives")
    softmax.noise = noise.noise
    softmax.n_targets = negatives + 1
    return 0


def projection_pass(
    const int64_t[::1] order not None,
    float[:, ::1] reviews not None,
    const int32_t[::1] ids not None,
    float[:, ::1] table not None,
    AliasTable noise not None,
    int negatives,
    float rate,
    uint64_t seed,
):
    """Train one side of the projection level on some reviews."""
    require(reviews.shape[1] + LANES == table.shape[1], "widths differ")
    cdef ProjectionJob job = ProjectionJob(
        order=&order[0],
        n_visits=order.shape[0],
        reviews=<vec *>&reviews[0, 0],
        side=side_of(order, ids, table, reviews.shape[0]),
        rate=rate,
        seed=seed,
    )
    set_noise(&job.side.softmax, table.shape[0], noise, negatives)
    # The log odds against a positive. Without them, users and items would learn those odds as one
    # shared direction, whose product shifts every predicted rating.
    job.side.softmax.offset = logf(negatives)
    with nogil:
        project_reviews(&job, use_avx2())


def instance_pass(
    const int64_t[::1] order not None,
    const float[::1] ratings not None,
    tuple ids not None,
    tuple tables not None,
    *,
    double global_bias,
    tuple rates not None,
    float l2,
    float bias_l2,
    bint learns_biases,
    bint learns_global_bias,
    projection=None,
):
    """Take the paper's step for each of some reviews, and return (squared_error, global_bias)."""
    cdef InstanceJob job
    require(len(ids) == len(tables) == N_SIDES, "both sides are needed")
    job.users = side_of(order, ids[0], tables[0], ratings.shape[0])
    job.items = side_of(order, ids[1], tables[1], ratings.shape[0])
    require(job.users.softmax.vectors == job.items.softmax.vectors, "widths differ")
    job.order = &order[0]
    job.n_visits = order.shape[0]
    job.ratings = &ratings[0]
    job.global_bias = global_bias
    job.first_rate, job.last_rate = rates
    job.l2 = l2
    job.bias_l2 = bias_l2
    job.learns_biases = learns_biases
    job.learns_global_bias = learns_global_bias
    job.is_projected = NULL

    cdef float[:, ::1] reviews
    cdef const uint8_t[::1] has_text
    if projection is not None:
        reviews, has_text, noises, negatives, alpha, seed = projection
        require(reviews is not None and has_text is not None, "the reviews are missing")
        require(reviews.shape[0] == has_text.shape[0] == ratings.shape[0], "columns are uneven")
        require(reviews.shape[1] == job.users.softmax.vectors * LANES, "widths differ")
        set_noise(&job.users.softmax, len(tables[0]), noises[0], negatives)
        set_noise(&job.items.softmax, len(tables[1]), noises[1], negatives)
        job.reviews = <vec *>&reviews[0, 0]
        job.seed = seed
        job.is_projected = &has_text[0]
        job.alpha = alpha

    cdef double squared_error
    with nogil:
        squared_error = learn_instances(&job, use_avx2())
    return squared_error, job.global_bias
