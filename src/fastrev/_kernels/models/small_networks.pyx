"""Trains Blend's and Ranker's networks of one hidden layer by AdamW, and runs Blend's."""

from libc.math cimport pow, sqrt, sqrtf
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.matrices cimport Product, multiply, vectors_for
from fastrev._kernels.common.simd cimport (
    above, first_lane, keep_where, logarithm, magnitude, prefetch_row, products, softmax, splat,
    times_sign, total, vec,
)

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes

cdef enum:
    # So many rows pass through a network together, and their units stay in the cache.
    ROWS_AT_ONCE = 48

# A list's logit is the output SHARED plus that of its own head.
cdef enum:
    SHARED, ANY_TIME, FUTURE, N_OUTPUTS

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(run_adamw)
    DISPATCH_CYTHON(run_outputs)
    DISPATCH_CYTHON(run_rating_gradient)
    DISPATCH_CYTHON(run_list_gradient)
    DISPATCH_CYTHON(run_compress)
    """
    double run_adamw(void *job, bint avx2)
    double run_outputs(void *job, bint avx2)
    double run_rating_gradient(void *job, bint avx2)
    double run_list_gradient(void *job, bint avx2)
    double run_compress(void *job, bint avx2)

# Some rows pass from `n_inputs` floats to `vectors` vectors of units.
ctypedef struct Shape:
    int64_t n_rows
    int64_t n_inputs
    int64_t vectors


cdef inline void find_units(
    vec *units, const float *x, const vec *hidden, const vec *biases, Shape shape
) noexcept nogil:
    """units = relu(x @ hidden + biases), where `biases` may be NULL."""
    cdef Product product = Product(
        out=units,
        start=biases,
        start_step=0,
        left=x,
        row_step=shape.n_inputs,
        inner_step=1,
        right=hidden,
        n_rows=shape.n_rows,
        n_inner=shape.n_inputs,
        vectors=shape.vectors,
        rectify=True,
    )
    multiply(&product)


cdef inline void add_hidden_gradient(
    vec *gradient, const float *x, const vec *by_sums, Shape shape
) noexcept nogil:
    """gradient += x.T @ by_sums."""
    cdef Product product = Product(
        out=gradient,
        start=gradient,
        start_step=shape.vectors,
        left=x,
        row_step=1,
        inner_step=shape.n_inputs,
        right=by_sums,
        n_rows=shape.n_inputs,
        n_inner=shape.n_rows,
        vectors=shape.vectors,
        rectify=False,
    )
    multiply(&product)


cdef require_units(n_units):
    require(n_units > 0 and n_units % LANES == 0, "units are not whole vectors")


# ---- AdamW ----

ctypedef struct AdamWJob:
    float *weights
    float *gradient
    float *means
    float *squares
    int64_t size
    float kept_share
    float step_size


cdef inline double adamw_body "run_adamw_body"(void *task) noexcept nogil:
    cdef AdamWJob job = (<AdamWJob *>task)[0]
    cdef float gradient, mean, square, move
    cdef int64_t k
    for k in range(job.size):
        gradient = job.gradient[k]
        mean = job.means[k] + <float>0.1 * (gradient - job.means[k])
        square = job.squares[k] + <float>0.01 * (gradient * gradient - job.squares[k])
        move = job.step_size * mean / (sqrtf(square) + <float>1e-6)
        job.weights[k] = job.kept_share * job.weights[k] - move
        job.means[k] = mean
        job.squares[k] = square
    return 0


cdef class Learner:
    """A network's weights as one array, and the batch of each step of its training."""

    cdef float[::1] _weights
    cdef float[::1] _gradient
    cdef const int64_t[:, ::1] batches

    cdef start(self, n_weights, batches, n_examples):
        require_indexes(batches, n_examples, "batches")
        self._weights = aligned_zeros(n_weights)
        self._gradient = aligned_zeros(n_weights)
        self.batches = batches

    cdef void add_gradient(self, int64_t step) noexcept nogil:
        pass

    cdef void find_gradient(self, int64_t step) noexcept nogil:
        memset(&self._gradient[0], 0, self._gradient.shape[0] * sizeof(float))
        self.add_gradient(step)

    @property
    def weights(self):
        return np.asarray(self._weights)

    def gradient(self, int64_t step):
        """The gradient of the loss on one step's batch."""
        require(0 <= step < self.batches.shape[0], "there is no such step")
        self.find_gradient(step)
        return np.array(self._gradient)

    def train(self, const double[::1] decays not None, const double[::1] rates not None):
        """Take one step of AdamW for each batch."""
        cdef int64_t n_steps = self.batches.shape[0]
        require(len(decays) == len(rates) == n_steps, "each step needs its rates")
        cdef float[:, ::1] moments = aligned_zeros(2, len(self._weights))
        cdef AdamWJob job
        job.weights = &self._weights[0]
        job.gradient = &self._gradient[0]
        job.means = &moments[0, 0]
        job.squares = &moments[1, 0]
        job.size = self._weights.shape[0]
        cdef int64_t step
        with nogil:
            for step in range(n_steps):
                self.find_gradient(step)
                job.kept_share = 1 - decays[step]
                job.step_size = rates[step] * sqrt(1 - pow(0.99, step + 1))
                run_adamw(&job, use_avx2())


# ---- Blend's network: relu(inputs @ hidden) @ output ----

ctypedef struct RatingLayers:
    vec *hidden  # (n_inputs, vectors)
    vec *output  # (vectors,)
    int64_t n_inputs
    int64_t vectors


cdef inline float output_of(RatingLayers layers, const vec *units) noexcept nogil:
    return first_lane(total(products(units, layers.output, layers.vectors)))


ctypedef struct OutputsJob:
    RatingLayers layers
    const float *inputs
    int64_t n_rows
    vec *units  # (ROWS_AT_ONCE, vectors), scratch
    float *out


cdef inline double outputs_body "run_outputs_body"(void *task) noexcept nogil:
    cdef OutputsJob job = (<OutputsJob *>task)[0]
    cdef Shape shape = Shape(0, job.layers.n_inputs, job.layers.vectors)
    cdef int64_t first = 0
    cdef int64_t n
    while first < job.n_rows:
        shape.n_rows = min(ROWS_AT_ONCE, job.n_rows - first)
        find_units(job.units, job.inputs + first * shape.n_inputs, job.layers.hidden, NULL, shape)
        for n in range(shape.n_rows):
            job.out[first + n] = output_of(job.layers, job.units + n * shape.vectors)
        first += shape.n_rows
    return 0


def network_outputs(
    const float[:, ::1] inputs not None,
    const float[:, ::1] hidden not None,
    const float[::1] output not None,
):
    """relu(inputs @ hidden) @ output."""
    require(inputs.shape[1] == hidden.shape[0], "each input needs its weights")
    require(hidden.shape[1] == output.shape[0], "each unit needs a weight")
    require_units(output.shape[0])
    cdef float[::1] out = np.empty(inputs.shape[0], np.float32)
    cdef float[:, ::1] units = aligned_zeros(min(ROWS_AT_ONCE, inputs.shape[0]), output.shape[0])
    cdef OutputsJob job = OutputsJob(
        layers=RatingLayers(
            <vec *>&hidden[0, 0], <vec *>&output[0], inputs.shape[1], output.shape[0] // LANES
        ),
        inputs=&inputs[0, 0],
        n_rows=inputs.shape[0],
        units=<vec *>&units[0, 0],
        out=&out[0],
    )
    with nogil:
        run_outputs(&job, use_avx2())
    return np.asarray(out)


ctypedef struct RatingJob:
    RatingLayers layers
    RatingLayers gradient
    const float *inputs  # (n_examples, n_inputs)
    const float *targets  # (n_examples,)
    const int64_t *batch  # (batch_size,)
    int64_t batch_size
    const float *noise  # (batch_size, n_inputs)
    const vec *kept  # (batch_size, vectors)
    float *noisy  # (ROWS_AT_ONCE, n_inputs), scratch
    vec *units  # (ROWS_AT_ONCE, vectors), scratch


cdef inline void back_through_output(RatingJob job, vec *units, int64_t place) noexcept nogil:
    """For one row of the batch, replace its units by the gradient of their sums."""
    cdef const vec *kept = job.kept + place * job.layers.vectors
    cdef vec by_sum
    cdef int64_t v
    for v in range(job.layers.vectors):
        units[v] *= kept[v]
    cdef float error = output_of(job.layers, units) - job.targets[job.batch[place]]
    for v in range(job.layers.vectors):
        job.gradient.output[v] += error * units[v]
        by_sum = error * kept[v] * job.layers.output[v]
        units[v] = keep_where(above(units[v], splat(0)), by_sum)


cdef inline double rating_gradient_body "run_rating_gradient_body"(void *task) noexcept nogil:
    cdef RatingJob job = (<RatingJob *>task)[0]
    cdef int64_t width = job.layers.n_inputs
    cdef int64_t vectors = job.layers.vectors
    cdef const float *inputs
    cdef int64_t first = 0
    cdef int64_t n_rows, n, k, later
    while first < job.batch_size:
        n_rows = min(ROWS_AT_ONCE, job.batch_size - first)
        for n in range(n_rows):
            inputs = job.inputs + job.batch[first + n] * width
            for k in range(width):
                job.noisy[n * width + k] = inputs[k] + job.noise[(first + n) * width + k]
        find_units(job.units, job.noisy, job.layers.hidden, NULL, Shape(n_rows, width, vectors))
        for n in range(n_rows):
            later = job.batch[min(first + n + ROWS_AT_ONCE, job.batch_size - 1)]
            prefetch_row(job.inputs + later * width, width // LANES + 2)
            back_through_output(job, job.units + n * vectors, first + n)
        add_hidden_gradient(
            job.gradient.hidden, job.noisy, job.units, Shape(n_rows, width, vectors)
        )
        first += n_rows
    return 0


cdef class RatingLearner(Learner):
    """Blend's network, under half the sum of squared errors, with input noise and dropout."""

    cdef RatingJob job
    cdef const float[:, ::1] noise
    cdef const float[:, ::1] kept
    cdef const int64_t[::1] offsets
    cdef object borrowed  # keeps alive all that the pointers point into

    def __cinit__(
        self,
        const float[:, ::1] inputs not None,
        const float[::1] targets not None,
        const int64_t[:, ::1] batches not None,
        const float[:, ::1] noise not None,
        const float[:, ::1] kept not None,
        const int64_t[::1] offsets not None,
    ):
        cdef int64_t n_inputs = inputs.shape[1]
        cdef int64_t n_units = kept.shape[1]
        require_units(n_units)
        require(len(targets) == len(inputs), "each row needs a target")
        require(noise.shape[1] == n_inputs and len(noise) == len(kept), "the noise's shape")
        require(len(offsets) == len(batches), "each step needs an offset")
        require_indexes(offsets, len(noise) - batches.shape[1] + 1, "offsets")
        self.start((n_inputs + 1) * n_units, batches, len(inputs))
        self.noise = noise
        self.kept = kept
        self.offsets = offsets

        cdef float[:, ::1] noisy = aligned_zeros(ROWS_AT_ONCE, n_inputs)
        cdef float[:, ::1] units = aligned_zeros(ROWS_AT_ONCE, n_units)
        self.borrowed = inputs, targets, noisy, units
        self.job.layers = rating_layers(&self._weights[0], n_inputs, n_units // LANES)
        self.job.gradient = rating_layers(&self._gradient[0], n_inputs, n_units // LANES)
        self.job.inputs = &inputs[0, 0]
        self.job.targets = &targets[0]
        self.job.batch_size = batches.shape[1]
        self.job.noisy = &noisy[0, 0]
        self.job.units = <vec *>&units[0, 0]

    cdef void add_gradient(self, int64_t step) noexcept nogil:
        self.job.batch = &self.batches[step, 0]
        self.job.noise = &self.noise[self.offsets[step], 0]
        self.job.kept = <const vec *>&self.kept[self.offsets[step], 0]
        run_rating_gradient(&self.job, use_avx2())


cdef RatingLayers rating_layers(float *flat, int64_t n_inputs, int64_t vectors) noexcept:
    cdef vec *hidden = <vec *>flat
    return RatingLayers(hidden, hidden + n_inputs * vectors, n_inputs, vectors)


# ---- Ranker's network: x @ direct + relu(x @ hidden + biases) @ output ----

ctypedef struct ListLayers:
    vec *hidden  # (n_features, vectors)
    vec *biases  # (vectors,)
    vec *output  # (N_OUTPUTS, vectors)
    vec *direct  # (N_OUTPUTS, n_features / LANES)

ctypedef struct ListJob:
    ListLayers layers
    ListLayers gradient
    int64_t n_features
    int64_t vectors
    int64_t length
    const float *features  # (n_lists, length, n_features)
    const float *gains  # (n_lists, length)
    const float *offsets  # (n_lists, length)
    const uint8_t *is_future  # (n_lists,)
    const int64_t *batch  # (batch_size,)
    int64_t batch_size
    # The rest is scratch for one list.
    vec *units  # (length, vectors)
    float *logits  # (length,), padded to whole vectors
    vec *output  # (vectors,): the shared output plus the list's own
    vec *direct  # (n_features / LANES,): likewise


cdef inline Shape shape_of(ListJob job) noexcept nogil:
    return Shape(job.length, job.n_features, job.vectors)


cdef inline void join_heads(vec *out, const vec *heads, int head, int64_t vectors) noexcept nogil:
    cdef int64_t v
    for v in range(vectors):
        out[v] = heads[SHARED * vectors + v] + heads[head * vectors + v]


cdef inline void add_to_heads(
    vec *heads, int head, const float *weights, const vec *rows, int64_t n_rows, int64_t vectors
) noexcept nogil:
    """Add weights @ rows to the shared row of `heads`, and to that of one head."""
    cdef vec weighted_sum
    cdef int64_t n, v
    for v in range(vectors):
        weighted_sum = splat(0)
        for n in range(n_rows):
            weighted_sum += weights[n] * rows[n * vectors + v]
        heads[SHARED * vectors + v] += weighted_sum
        heads[head * vectors + v] += weighted_sum


cdef inline void find_logits(
    ListJob job, const float *x, const float *offsets, const float *next_x
) noexcept nogil:
    """Also fetches the features of the next list, a little at a time."""
    cdef int64_t feature_vectors = job.n_features // LANES
    cdef vec terms
    cdef int64_t n
    find_units(job.units, x, job.layers.hidden, job.layers.biases, shape_of(job))
    for n in range(job.length):
        prefetch_row(next_x + n * job.n_features, feature_vectors)
        terms = products(<const vec *>(x + n * job.n_features), job.direct, feature_vectors)
        terms += products(job.units + n * job.vectors, job.output, job.vectors)
        job.logits[n] = first_lane(total(terms)) + offsets[n]


cdef inline void back_through_softmax(ListJob job, const float *gains) noexcept nogil:
    """Replace the logits by their gradient."""
    cdef float total_gain = 0
    cdef int64_t n
    softmax(<vec *>job.logits, <vec *>job.logits, job.length, vectors_for(job.length))
    for n in range(job.length):
        total_gain += gains[n]
    for n in range(job.length):
        job.logits[n] = (job.logits[n] - gains[n] / total_gain) / job.batch_size


cdef inline void back_through_layers(ListJob job, const float *x, int head) noexcept nogil:
    cdef const float *by_logit = job.logits
    cdef int64_t feature_vectors = job.n_features // LANES
    cdef vec *unit
    cdef vec by_bias
    cdef int64_t n, v
    add_to_heads(job.gradient.direct, head, by_logit, <const vec *>x, job.length, feature_vectors)
    add_to_heads(job.gradient.output, head, by_logit, job.units, job.length, job.vectors)
    for v in range(job.vectors):
        by_bias = splat(0)
        for n in range(job.length):
            unit = job.units + n * job.vectors + v
            unit[0] = keep_where(above(unit[0], splat(0)), by_logit[n] * job.output[v])
            by_bias += unit[0]
        job.gradient.biases[v] += by_bias
    add_hidden_gradient(job.gradient.hidden, x, job.units, shape_of(job))


cdef inline double list_gradient_body "run_list_gradient_body"(void *task) noexcept nogil:
    cdef ListJob job = (<ListJob *>task)[0]
    cdef int64_t place, first, next_first
    cdef const float *x
    cdef int head
    for place in range(job.batch_size):
        first = job.batch[place] * job.length
        next_first = job.batch[min(place + 1, job.batch_size - 1)] * job.length
        x = job.features + first * job.n_features
        head = FUTURE if job.is_future[job.batch[place]] else ANY_TIME
        join_heads(job.output, job.layers.output, head, job.vectors)
        join_heads(job.direct, job.layers.direct, head, job.n_features // LANES)
        find_logits(job, x, job.offsets + first, job.features + next_first * job.n_features)
        back_through_softmax(job, job.gains + first)
        back_through_layers(job, x, head)
    return 0


cdef class ListLearner(Learner):
    """Ranker's network, under the mean cross-entropy between lists' gains and their softmax."""

    cdef ListJob job
    cdef object borrowed  # keeps alive all that the pointers point into

    def __cinit__(
        self,
        const float[:, :, ::1] features not None,
        const float[:, ::1] gains not None,
        const float[:, ::1] offsets not None,
        const uint8_t[::1] is_future not None,
        const int64_t[:, ::1] batches not None,
        int64_t n_units,
    ):
        cdef int64_t n_lists = features.shape[0]
        cdef int64_t length = features.shape[1]
        cdef int64_t n_features = features.shape[2]
        require_units(n_units)
        require(length and n_features and n_features % LANES == 0, "rows are not whole vectors")
        require(np.shape(gains) == np.shape(offsets) == (n_lists, length), "the lists' shapes")
        require(len(is_future) == n_lists, "each list needs a head")
        n_weights = (n_features + 1) * n_units + N_OUTPUTS * (n_units + n_features)
        self.start(n_weights, batches, n_lists)

        cdef float[:, ::1] units = aligned_zeros(length, n_units)
        cdef float[::1] logits = aligned_zeros(length + LANES)
        cdef float[::1] joined = aligned_zeros(n_units + n_features)
        self.borrowed = features, gains, offsets, is_future, units, logits, joined
        self.job = ListJob(
            layers=list_layers(&self._weights[0], n_features, n_units // LANES),
            gradient=list_layers(&self._gradient[0], n_features, n_units // LANES),
            n_features=n_features,
            vectors=n_units // LANES,
            length=length,
            features=&features[0, 0, 0],
            gains=&gains[0, 0],
            offsets=&offsets[0, 0],
            is_future=&is_future[0],
            batch=NULL,
            batch_size=batches.shape[1],
            units=<vec *>&units[0, 0],
            logits=&logits[0],
            output=<vec *>&joined[0],
            direct=<vec *>&joined[n_units],
        )

    cdef void add_gradient(self, int64_t step) noexcept nogil:
        self.job.batch = &self.batches[step, 0]
        run_list_gradient(&self.job, use_avx2())


cdef ListLayers list_layers(float *flat, int64_t n_features, int64_t vectors) noexcept:
    cdef ListLayers layers
    layers.hidden = <vec *>flat
    layers.biases = layers.hidden + n_features * vectors
    layers.output = layers.biases + vectors
    layers.direct = layers.output + N_OUTPUTS * vectors
    return layers


ctypedef struct CompressJob:
    vec *rows
    int64_t n_rows
    int64_t vectors
    const vec *scales
    const vec *means
    const vec *factors


cdef inline double compress_body "run_compress_body"(void *task) noexcept nogil:
    cdef CompressJob job = (<CompressJob *>task)[0]
    cdef vec *row
    cdef vec size
    cdef int64_t n, v
    for n in range(job.n_rows):
        row = job.rows + n * job.vectors
        for v in range(job.vectors):
            size = logarithm(splat(1) + magnitude(row[v]) * job.scales[v])
            row[v] = (times_sign(size, row[v]) - job.means[v]) * job.factors[v]
    return 0


def compress(
    float[:, ::1] rows not None,
    const float[::1] scales not None,
    const float[::1] means not None,
    const float[::1] factors not None,
):
    """Replace each feature f by (sign(f) * log(1 + |f| * scale) - mean) * factor."""
    require(rows.shape[1] % LANES == 0, "rows are not whole vectors")
    require(len(scales) == len(means) == len(factors) == rows.shape[1], "widths differ")
    cdef CompressJob job = CompressJob(
        rows=<vec *>&rows[0, 0],
        n_rows=rows.shape[0],
        vectors=rows.shape[1] // LANES,
        scales=<const vec *>&scales[0],
        means=<const vec *>&means[0],
        factors=<const vec *>&factors[0],
    )
    with nogil:
        run_compress(&job, use_avx2())
