"""Predicts each word from its context and its review. `word_level.pyi` describes the arguments.

Symbols and equation numbers are those of Zhang, Yuan, Han and Wang, IJCAI 2016.

The reviews are first dealt to a few readers. Each reader's tape holds its reviews' words, with gaps
between the reviews that no window spans. The readers then move along their tapes in step, and the
words that they reach together share their negatives. A review thus meets fresh negatives at every
word, and yet a negative's row is fetched once for several words.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport (
    exponential,
    ivec,
    keep_where,
    larger,
    next_bits,
    open_stream,
    prefetch_row,
    splat,
    unit_interval,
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
from fastrev._kernels.text.spans cimport Spans

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes, require_width

cdef enum:
    MAX_WINDOW = 64
    # A place on a tape holds a word or GAP. The gap just before review d holds FIRST_REVIEW - d.
    GAP = -1
    FIRST_REVIEW = -2
    PLACES_AHEAD = 2  # how early a row starts to load

ctypedef struct Texts:
    const int32_t *tokens  # the texts, end to end
    const int32_t *word_of  # each token's word, or -1 if it is not in the vocabulary
    const int64_t *starts  # (n_reviews,) where each review starts in `tokens`
    const int64_t *stops  # (n_reviews,) and where it stops
    const float *keep_chances  # (n_words,) a word's chance to survive subsampling, or NULL

# Each of these has a row for each reader, and all start as zeros.
ctypedef struct Scratch:
    vec *v_bar
    vec *v_bar_step
    vec *e_sum  # of e_ring, from k - c to k + c
    vec *step_sum  # of step_ring, from k - 2c to k
    vec *held_w_d  # w_d where it does not move
    vec *no_word  # e in a gap
    vec *discarded  # takes the steps that are for no word or no review
    # For each of the last 2c + 1 places: its e on entering, and the step that it gives its context.
    vec *e_ring
    vec *step_ring

ctypedef struct WordJob:
    Texts texts
    const int64_t *order  # (n_visits,) the reviews to visit
    int64_t n_visits
    vec *reviews  # (n_reviews, vectors) w_d, written; or NULL
    vec *inputs  # (n_words, vectors) e, written
    Softmax outputs  # e_hat, written
    int window  # c, the number of context words on each side
    int n_readers
    float rate
    float context_gain
    bint hold_reviews
    uint64_t seed
    int32_t *tapes  # (n_places, n_readers) which start as gaps
    int32_t *targets  # (n_places, n_targets) which start as zeros
    int64_t margin  # the places before the first word, and at least as many after the last
    int64_t gap  # the places between two reviews
    Scratch scratch

# Each reader has an entry, or a lane.
ctypedef struct Readers:
    vec *w_d[LANES]
    vec *w_d_steps[LANES]  # where w_d's steps are added, which is w_d itself unless that is held
    vec n_in_window  # the words from k - c to k + c
    float shares[LANES]  # 1 over the number of context words

# The readers' rows in three slots of a ring.
ctypedef struct RingRows:
    vec *oldest
    vec *middle
    vec *newest

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(learn_words)
    DISPATCH_CYTHON(merge_shards)
    """
    double learn_words(void *job, bint avx2)
    double merge_shards(void *job, bint avx2)


# ---- Dealing the reviews to the readers ----

cdef inline int64_t write_words(
    Texts texts, int64_t review, int32_t *tape, int n_readers, uint64_t *stream
) noexcept nogil:
    """Put on a tape those of a review's known words that survive subsampling, and count them."""
    cdef int64_t length = 0
    cdef int64_t n
    cdef int32_t word
    for n in range(texts.starts[review], texts.stops[review]):
        word = texts.word_of[texts.tokens[n]]
        if word < 0:
            continue
        # Written always and kept only by chance, which needs no branch.
        tape[length * n_readers] = word
        if texts.keep_chances:
            length += unit_interval(next_bits(stream)) < texts.keep_chances[word]
        else:
            length += 1
    tape[length * n_readers] = GAP
    return length


cdef inline int64_t deal_reviews(const WordJob *job, int64_t *n_words) noexcept nogil:
    """Add each review to the shortest tape, and draw the negatives. Return the places in use."""
    cdef int n_readers = job.n_readers
    cdef int64_t ends[LANES]
    cdef int64_t n_places = job.margin
    cdef int64_t visit, review, length
    cdef int reader, shortest
    cdef int32_t *tape
    cdef uint64_t stream
    for reader in range(n_readers):
        ends[reader] = job.margin
    for visit in range(job.n_visits):
        if visit + 1 < job.n_visits:
            prefetch_row(job.texts.tokens + job.texts.starts[job.order[visit + 1]], 8)
        review = job.order[visit]
        shortest = 0
        for reader in range(n_readers):
            if ends[reader] < ends[shortest]:
                shortest = reader
        tape = job.tapes + ends[shortest] * n_readers + shortest
        stream = open_stream(job.seed, review)
        length = write_words(job.texts, review, tape, n_readers, &stream)
        tape[-n_readers] = FIRST_REVIEW - review
        ends[shortest] += length + job.gap
        n_words[0] += length
        while n_places < ends[shortest]:
            draw_targets(job.outputs, job.targets + n_places * job.outputs.n_targets, &stream)
            n_places += 1
    return n_places


# ---- Reading the tapes ----

cdef inline void open_review(
    const WordJob *job, Readers *readers, int reader, int64_t review
) noexcept nogil:
    cdef vec *w_d = job.reviews + review * job.outputs.vectors
    cdef int v
    readers.w_d_steps[reader] = w_d
    if job.hold_reviews:
        for v in range(job.outputs.vectors):
            readers.w_d[reader][v] = w_d[v]
            w_d[v] = splat(0)
    else:
        readers.w_d[reader] = w_d
    prefetch_row(w_d, job.outputs.vectors)


cdef inline RingRows ring_rows(const WordJob *job, vec *ring, int64_t slot) noexcept nogil:
    """The rows of the oldest place, which is in `slot`, and of the places c and 2c after it."""
    cdef int64_t c = job.window
    cdef int64_t slot_size = job.n_readers * job.outputs.vectors
    return RingRows(
        oldest=ring + slot * slot_size,
        middle=ring + (slot + c if slot <= c else slot - c - 1) * slot_size,
        newest=ring + (slot - 1 if slot else 2 * c) * slot_size,
    )


cdef inline void form_contexts(
    const WordJob *job, Readers *readers, const int32_t *entering, RingRows e_ring
) noexcept nogil:
    """Take word k + c into each window, and set v_bar = w_d + the context's mean e (Eq. 7)."""
    cdef int64_t vectors = job.outputs.vectors
    cdef Scratch scratch = job.scratch
    cdef const vec *e
    cdef const vec *w_d
    cdef vec value, e_sum
    cdef float share
    cdef int64_t n, v, at
    for n in range(job.n_readers):
        prefetch_row(job.inputs + entering[PLACES_AHEAD * job.n_readers + n] * vectors, vectors)
        e = job.inputs + entering[n] * vectors if entering[n] >= 0 else scratch.no_word
        w_d = readers.w_d[n]
        share = readers.shares[n]
        for v in range(vectors):
            at = n * vectors + v
            value = e[v]
            e_sum = scratch.e_sum[at] + value
            scratch.v_bar[at] = w_d[v] + share * (e_sum - e_ring.middle[at])
            scratch.e_sum[at] = e_sum - e_ring.oldest[at]
            e_ring.newest[at] = value


cdef inline void pass_steps_on(
    const WordJob *job, Readers *readers, const int32_t *centre, RingRows step_ring
) noexcept nogil:
    """Give w_d the whole of v_bar's step, and the context's words equal shares of it (Eq. 13).

    Word k - c then leaves each window, and takes its shares from all the other places within c.
    """
    cdef int64_t vectors = job.outputs.vectors
    cdef const int32_t *leaving = centre - job.window * job.n_readers
    cdef Scratch scratch = job.scratch
    cdef vec *e
    cdef vec *w_d_steps
    cdef vec step, step_sum
    cdef float share
    cdef int64_t n, v, at
    for n in range(job.n_readers):
        prefetch_row(row_of(job.outputs, centre[PLACES_AHEAD * job.n_readers + n]), vectors)
        e = job.inputs + leaving[n] * vectors if leaving[n] >= 0 else scratch.discarded
        w_d_steps = readers.w_d_steps[n]
        share = job.context_gain * readers.shares[n]
        for v in range(vectors):
            at = n * vectors + v
            step = scratch.v_bar_step[at]
            w_d_steps[v] += step
            step *= share
            step_sum = scratch.step_sum[at] + step
            e[v] += step_sum - step_ring.middle[at]
            scratch.step_sum[at] = step_sum - step_ring.oldest[at]
            step_ring.newest[at] = step


cdef inline vec count_words(const int32_t *places) noexcept nogil:
    """1 in the lane of each reader that has a word at these places, and 0 for a gap."""
    return keep_where(~((<const ivec *>places)[0] >> 31), splat(1))


cdef inline void learn_place(
    const WordJob *job, Readers *readers, int64_t place, int64_t slot
) noexcept nogil:
    """Ascend log p(word k | v_bar) for each reader, where k is this place on its tape (Eq. 6)."""
    cdef Softmax outputs = job.outputs
    cdef Scratch scratch = job.scratch
    cdef const int32_t *centre = job.tapes + place * job.n_readers
    cdef const int32_t *entering = centre + job.window * job.n_readers
    cdef const int32_t *leaving = centre - job.window * job.n_readers
    cdef const int32_t *targets = job.targets + place * outputs.n_targets
    cdef const int32_t *later_targets = targets + PLACES_AHEAD * outputs.n_targets
    cdef int n, j
    for j in range(1, outputs.n_targets):
        prefetch_row(row_of(outputs, later_targets[j]), outputs.vectors)

    cdef vec n_in_window = readers.n_in_window + count_words(entering)
    readers.n_in_window = n_in_window - count_words(leaving)
    (<vec *>readers.shares)[0] = splat(1) / larger(n_in_window - <float>1, splat(1))

    form_contexts(job, readers, entering, ring_rows(job, scratch.e_ring, slot))
    negative_sampling_step(outputs, scratch.v_bar, centre, targets, job.rate, scratch.v_bar_step)
    pass_steps_on(job, readers, centre, ring_rows(job, scratch.step_ring, slot))
    if job.reviews:
        for n in range(job.n_readers):
            if centre[n] <= FIRST_REVIEW:
                open_review(job, readers, n, FIRST_REVIEW - centre[n])


cdef inline double read_tapes(
    WordJob job, int n_readers, int n_targets, int vectors
) noexcept nogil:
    """Deal the reviews, train on every place, and return the number of words.

    A word's e is read once, as it enters the window, and written once, as it leaves. Two running
    sums thus replace two passes over the window at every place.
    """
    # Where these are constants, the loops over them unroll.
    job.n_readers = job.outputs.n_examples = n_readers
    job.outputs.n_targets = n_targets
    job.outputs.vectors = vectors
    job.outputs.stride = vectors

    cdef Readers readers
    cdef int n
    readers.n_in_window = splat(0)
    for n in range(n_readers):
        readers.w_d[n] = job.scratch.held_w_d + n * vectors
        readers.w_d_steps[n] = job.scratch.discarded + n * vectors
    cdef int64_t n_words = 0
    cdef int64_t n_places = deal_reviews(&job, &n_words)
    cdef int64_t slot = 0  # of the oldest place in the rings
    cdef int64_t place
    for place in range(job.margin - job.window, n_places):
        learn_place(&job, &readers, place, slot)
        slot = slot + 1 if slot < 2 * job.window else 0
    return n_words


cdef inline double learn_words_body "learn_words_body"(void *task) noexcept nogil:
    """The usual settings get versions of their own."""
    cdef WordJob job = (<WordJob *>task)[0]
    cdef int n_targets = job.outputs.n_targets
    cdef int vectors = job.outputs.vectors
    cdef int usual_vectors = vectors if n_targets == DEFAULT_TARGETS else 0
    if job.n_readers == 1:
        if usual_vectors == 5:
            return read_tapes(job, 1, DEFAULT_TARGETS, 5)
        return read_tapes(job, 1, n_targets, vectors)
    if usual_vectors == 1:
        return read_tapes(job, LANES, DEFAULT_TARGETS, 1)
    if usual_vectors == 2:
        return read_tapes(job, LANES, DEFAULT_TARGETS, 2)
    if usual_vectors == 4:
        return read_tapes(job, LANES, DEFAULT_TARGETS, 4)
    if usual_vectors == 5:
        return read_tapes(job, LANES, DEFAULT_TARGETS, 5)
    if usual_vectors == 8:
        return read_tapes(job, LANES, DEFAULT_TARGETS, 8)
    if usual_vectors:
        return read_tapes(job, LANES, DEFAULT_TARGETS, vectors)
    return read_tapes(job, LANES, n_targets, vectors)


cdef Scratch scratch_in(float[:, :, ::1] rows, int n_slots):
    """Share out `rows`, of shape (7 + 2 * n_slots, n_readers, width)."""
    return Scratch(
        v_bar=<vec *>&rows[0, 0, 0],
        e_sum=<vec *>&rows[1, 0, 0],
        step_sum=<vec *>&rows[2, 0, 0],
        held_w_d=<vec *>&rows[3, 0, 0],
        no_word=<vec *>&rows[4, 0, 0],
        discarded=<vec *>&rows[5, 0, 0],
        v_bar_step=<vec *>&rows[6, 0, 0],
        e_ring=<vec *>&rows[7, 0, 0],
        step_ring=<vec *>&rows[7 + n_slots, 0, 0],
    )


def word_pass(
    Spans spans not None,
    const int64_t[::1] order not None,
    float[:, ::1] reviews,
    float[:, ::1] inputs not None,
    float[:, ::1] outputs not None,
    AliasTable noise not None,
    const float[::1] keep_chances,
    int window,
    int negatives,
    float rate,
    uint64_t seed,
    *,
    bint share_negatives=False,
    bint hold_reviews=False,
    float context_gain=1,
):
    """Train the word level on some reviews, and return the number of words trained on."""
    cdef Py_ssize_t width = inputs.shape[1]
    require_width(width)
    require(0 < width == outputs.shape[1], "widths differ, or are zero")
    require(0 < negatives < MAX_TARGETS and 0 < window <= MAX_WINDOW, "negatives or window")
    require(inputs.shape[0] == outputs.shape[0] == noise.noise.size == spans.n_words, "words")
    require_indexes(order, min(spans.n_texts, INT32_MAX), "reviews")

    cdef WordJob job
    job.texts = Texts(
        tokens=&spans.tokens[0],
        word_of=&spans.word_of[0],
        starts=&spans.starts[0],
        stops=&spans.stops[0],
        keep_chances=NULL,
    )
    if keep_chances is not None:
        require(keep_chances.shape[0] == spans.n_words, "keep_chances has the wrong size")
        job.texts.keep_chances = &keep_chances[0]
    job.reviews = NULL
    if reviews is not None:
        require(reviews.shape[0] == spans.n_texts and reviews.shape[1] == width, "reviews")
        job.reviews = <vec *>&reviews[0, 0]
    job.order = &order[0]
    job.n_visits = order.shape[0]
    job.inputs = <vec *>&inputs[0, 0]
    job.outputs = Softmax(
        rows=<vec *>&outputs[0, 0],
        stride=width // LANES,
        vectors=width // LANES,
        n_targets=negatives + 1,
        n_examples=1,
        offset=0,
        noise=noise.noise,
    )
    job.window = window
    job.n_readers = LANES if share_negatives else 1
    job.rate = rate
    job.context_gain = context_gain
    job.hold_reviews = hold_reviews
    job.seed = seed
    # After a gap of 2c, one review's words have all left the window before the next one's enter.
    job.gap = window if share_negatives else 2 * window
    job.margin = 2 * window + LANES

    # The shortest tape is never longer than the mean of them all.
    sizes = spans.lengths[np.asarray(order)] + job.gap
    n_places = sizes.sum() // job.n_readers + sizes.max(initial=0) + 2 * job.margin
    cdef int32_t[:, ::1] tapes = np.full((n_places, job.n_readers), GAP, np.int32)
    cdef int32_t[:, ::1] targets = np.zeros((n_places, negatives + 1), np.int32)
    job.tapes = &tapes[0, 0]
    job.targets = &targets[0, 0]
    cdef int n_slots = 2 * window + 1
    scratch = aligned_zeros(7 + 2 * n_slots, job.n_readers, width)
    job.scratch = scratch_in(scratch, n_slots)

    cdef double n_words
    with nogil:
        n_words = learn_words(&job, use_avx2())
    return int(n_words)


# ---- Merging the shards' copies of a table ----

ctypedef struct MergeJob:
    vec *copies  # (n_shards, n_rows, vectors) written
    vec *merged  # (n_rows, vectors) written
    const float *visits  # (n_rows,)
    float progress_per_visit
    int64_t n_shards
    int64_t n_rows
    int64_t first  # the rows from `first` up to `stop` are merged
    int64_t stop
    int64_t vectors


cdef inline vec merge_weight(float x, int64_t n_shards) noexcept nogil:
    """(1 - exp(-n x)) / (n (1 - exp(-x))), as the mean of exp(-k x) over k below n."""
    cdef vec ratio = exponential(splat(-x))
    cdef vec series = splat(1)
    for _ in range(1, n_shards):
        series = <float>1 + ratio * series
    return series / splat(n_shards)


cdef inline double merge_shards_body "merge_shards_body"(void *task) noexcept nogil:
    """merged += weight * sum of (copy - merged), in the shards' order. Then each copy = merged."""
    cdef MergeJob job = (<MergeJob *>task)[0]
    cdef int64_t copy_size = job.n_rows * job.vectors
    cdef int64_t row, v, shard
    cdef vec weight, before, change, after
    for row in range(job.first, job.stop):
        weight = merge_weight(job.progress_per_visit * job.visits[row], job.n_shards)
        for v in range(row * job.vectors, (row + 1) * job.vectors):
            before = job.merged[v]
            change = splat(0)
            for shard in range(job.n_shards):
                change += job.copies[shard * copy_size + v] - before
            after = before + weight * change
            job.merged[v] = after
            for shard in range(job.n_shards):
                job.copies[shard * copy_size + v] = after
    return 0


def merge(
    float[:, ::1] merged not None,
    float[:, :, ::1] copies not None,
    const float[::1] visits not None,
    float progress_per_visit,
    int64_t first,
    int64_t stop,
):
    """Add the shards' weighted changes to some rows of a table, and reset their copies to it."""
    require_width(merged.shape[1])
    require(0 <= first <= stop <= merged.shape[0] == copies.shape[1] == visits.shape[0], "rows")
    require(merged.shape[1] == copies.shape[2], "widths differ")
    cdef MergeJob job = MergeJob(
        copies=<vec *>&copies[0, 0, 0],
        merged=<vec *>&merged[0, 0],
        visits=&visits[0],
        progress_per_visit=progress_per_visit,
        n_shards=copies.shape[0],
        n_rows=merged.shape[0],
        first=first,
        stop=stop,
        vectors=merged.shape[1] // LANES,
    )
    with nogil:
        merge_shards(&job, use_avx2())
