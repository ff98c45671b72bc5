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
    splat,
    total,
    vec,
)
from fastrev._kernels.models.negatives cimport (
    DEFAULT_TARGETS,
    MAX_TARGETS,
    AliasTable,
    Softmax,
    draw_targets,
    find_negatives,
    odds_to_gradients,
    products_to_odds,
    row_of,
    take_step,
    write_products,
)

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes, require_width

cdef enum:
    N_SIDES = 2  # users, then items
    VISITS_AHEAD = 4  # how early a review's rows start to load
    PAPER_VECTORS = 5  # the 40 factors that get a version of their own

ctypedef struct ProjectionJob:
    const int64_t *order  # (n_visits,) the reviews to visit
    int64_t n_visits
    const int32_t *ids[N_SIDES]  # (n_reviews,) each review's user and item
    vec *reviews  # (n_reviews, vectors) w_d, written
    Softmax sides[N_SIDES]  # w_u and w_v, written. Their rows end with a vector for the bias.
    float rate
    uint64_t seed

ctypedef struct InstanceJob:
    ProjectionJob projection  # its order, ids and tables serve the ratings too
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

# A review's targets on both sides.
ctypedef struct Draws:
    int32_t targets[N_SIDES][MAX_TARGETS]

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(project_reviews)
    DISPATCH_CYTHON(learn_instances)
    """
    double project_reviews(void *job, bint avx2)
    double learn_instances(void *job, bint avx2)


# ---- The projection level (Eq. 10): predict each review's user and item from its vector ----

cdef inline bint is_usual(const ProjectionJob *job) noexcept nogil:
    return job.sides[0].vectors == PAPER_VECTORS and job.sides[0].n_targets == DEFAULT_TARGETS


cdef inline ProjectionJob as_usual(ProjectionJob job) noexcept nogil:
    """The same job, with constants for its sizes, so that the loops over them unroll."""
    cdef int side
    for side in range(<int>N_SIDES):
        job.sides[side].vectors = PAPER_VECTORS
        job.sides[side].n_targets = DEFAULT_TARGETS
    return job


cdef inline void draw_ids(const ProjectionJob *job, int64_t review, Draws *draws) noexcept nogil:
    """Draw a review's targets, and start to load their rows and its own."""
    cdef int vectors = job.sides[0].vectors
    cdef uint64_t stream = open_stream(job.seed, review)
    cdef int side, j
    prefetch_row(job.reviews + review * vectors, vectors)
    for side in range(<int>N_SIDES):
        draw_targets(job.sides[side], draws.targets[side], &stream)
        prefetch_row(row_of(job.sides[side], job.ids[side][review]), vectors)
        for j in range(1, job.sides[side].n_targets):
            prefetch_row(row_of(job.sides[side], draws.targets[side][j]), vectors)


cdef inline void predict_id(
    Softmax side, const vec *w_d, int32_t positive, const int32_t *targets, float rate, vec *step
) noexcept nogil:
    """Move one side's targets, and add to w_d's step."""
    cdef vec *rows[MAX_TARGETS]
    cdef float g[MAX_TARGETS]
    rows[0] = row_of(side, positive)
    find_negatives(side, targets, rows)
    write_products(side, w_d, rows, g)
    products_to_odds(side, targets, positive, g)
    odds_to_gradients(side, targets, positive, rate, g)
    take_step(side, w_d, rows, g, side.n_targets, step)


cdef inline void project_review(
    const ProjectionJob *job, int64_t review, const Draws *draws, float rate
) noexcept nogil:
    """Ascend log p(u | d) + log p(v | d), whose logits are w_d . w_u and w_d . w_v (Eq. 8)."""
    cdef int vectors = job.sides[0].vectors
    cdef vec *w_d = job.reviews + review * vectors
    cdef vec step[MAX_VECTORS]
    cdef int v
    for v in range(vectors):
        step[v] = splat(0)
    predict_id(job.sides[0], w_d, job.ids[0][review], draws.targets[0], rate, step)
    predict_id(job.sides[1], w_d, job.ids[1][review], draws.targets[1], rate, step)
    for v in range(vectors):
        w_d[v] += step[v]


cdef inline double project(ProjectionJob job) noexcept nogil:
    cdef Draws ring[VISITS_AHEAD]
    cdef int64_t n
    memset(ring, 0, sizeof(ring))
    for n in range(-VISITS_AHEAD, job.n_visits):
        if n >= 0:
            project_review(&job, job.order[n], &ring[n % VISITS_AHEAD], job.rate)
        if n + VISITS_AHEAD < job.n_visits:
            draw_ids(&job, job.order[n + VISITS_AHEAD], &ring[(n + VISITS_AHEAD) % VISITS_AHEAD])
    return 0


cdef inline double project_reviews_body "project_reviews_body"(void *task) noexcept nogil:
    cdef ProjectionJob *job = <ProjectionJob *>task
    return project(as_usual(job[0])) if is_usual(job) else project(job[0])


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


cdef inline vec *own_row(const ProjectionJob *job, int side, int64_t review) noexcept nogil:
    return row_of(job.sides[side], job.ids[side][review])


cdef inline double learn_in_turn(InstanceJob *job, ProjectionJob visits) noexcept nogil:
    """Return the sum of the squared errors."""
    cdef int vectors = visits.sides[0].vectors
    cdef float fall = (job.first_rate - job.last_rate) / visits.n_visits
    cdef double squared_error = 0
    cdef Draws draws
    cdef int64_t n, review, later
    cdef float rate, error
    cdef vec *w_u
    cdef vec *w_v
    memset(&draws, 0, sizeof(draws))
    for n in range(visits.n_visits):
        if n + 2 * VISITS_AHEAD < visits.n_visits:
            later = visits.order[n + 2 * VISITS_AHEAD]
            prefetch_row(own_row(&visits, 0, later), vectors + 1)
            prefetch_row(own_row(&visits, 1, later), vectors + 1)
            prefetch_row(job.ratings + later, 1)
        review = visits.order[n]
        rate = job.first_rate - fall * n
        if job.is_projected and job.is_projected[review]:
            draw_ids(&visits, review, &draws)
            project_review(&visits, review, &draws, job.alpha * rate)
        w_u = own_row(&visits, 0, review)
        w_v = own_row(&visits, 1, review)
        error = learn_rating(job, w_u, w_v, job.ratings[review], rate, vectors)
        squared_error += error * error
    return squared_error


cdef inline double learn_instances_body "learn_instances_body"(void *task) noexcept nogil:
    cdef InstanceJob *job = <InstanceJob *>task
    if is_usual(&job.projection):
        return learn_in_turn(job, as_usual(job.projection))
    return learn_in_turn(job, job.projection)


# ---- Checking the arguments ----

cdef int set_sides(
    ProjectionJob *job, const int64_t[::1] order, ids, tables, Py_ssize_t n_reviews
) except -1:
    """Check the reviews to visit and both sides' ids and tables, and point the job to them."""
    require(len(ids) == len(tables) == N_SIDES, "both sides are needed")
    require_indexes(order, n_reviews, "reviews")
    cdef const int32_t[::1] row_ids
    cdef float[:, ::1] table
    cdef int side
    for side in range(N_SIDES):
        row_ids = ids[side]
        table = tables[side]
        require(row_ids is not None and table is not None, "a side is missing")
        require(row_ids.shape[0] == n_reviews, "every review needs an id")
        require(table.shape[1] == tables[0].shape[1] > LANES, "widths differ")
        require_width(table.shape[1] - LANES)
        require_indexes(np.take(row_ids, order), table.shape[0], "ids")
        job.ids[side] = &row_ids[0]
        job.sides[side].rows = <vec *>&table[0, 0]
        job.sides[side].stride = table.shape[1] // LANES
        job.sides[side].vectors = table.shape[1] // LANES - 1
        job.sides[side].n_targets = DEFAULT_TARGETS
        job.sides[side].offset = 0
    job.order = &order[0]
    job.n_visits = order.shape[0]
    return 0


cdef int set_projection(
    ProjectionJob *job, float[:, ::1] reviews, tables, noises, int negatives, uint64_t seed
) except -1:
    """Check what the projection needs beyond `set_sides`, and point the job to it."""
    require(len(noises) == N_SIDES, "both sides are needed")
    require(reviews.shape[1] == job.sides[0].vectors * LANES, "widths differ")
    require(0 < negatives < MAX_TARGETS, "negatives")
    cdef AliasTable noise
    cdef int side
    for side in range(N_SIDES):
        noise = noises[side]
        require(noise is not None, "a side is missing")
        require(len(tables[side]) == noise.noise.size, "rows do not match the noise")
        job.sides[side].noise = noise.noise
        job.sides[side].n_targets = negatives + 1
    job.reviews = <vec *>&reviews[0, 0]
    job.seed = seed
    return 0


def projection_pass(
    const int64_t[::1] order not None,
    float[:, ::1] reviews not None,
    tuple ids not None,
    tuple tables not None,
    tuple noises not None,
    int negatives,
    float rate,
    uint64_t seed,
):
    """Train the projection level on some reviews."""
    cdef ProjectionJob job
    set_sides(&job, order, ids, tables, reviews.shape[0])
    set_projection(&job, reviews, tables, noises, negatives, seed)
    job.rate = rate
    # The log odds against a positive. Without them, users and items would learn those odds as one
    # shared direction, whose product shifts every predicted rating.
    job.sides[0].offset = job.sides[1].offset = logf(negatives)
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
    set_sides(&job.projection, order, ids, tables, ratings.shape[0])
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
        set_projection(&job.projection, reviews, tables, noises, negatives, seed)
        job.is_projected = &has_text[0]
        job.alpha = alpha

    cdef double squared_error
    with nogil:
        squared_error = learn_instances(&job, use_avx2())
    return squared_error, job.global_bias
