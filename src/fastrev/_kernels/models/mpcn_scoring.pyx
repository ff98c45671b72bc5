"""MPCN's predictions, from tables that all the pairs of a call share. The .pyi has the shapes."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.matrices cimport vectors_for
from fastrev._kernels.common.simd cimport vec
from fastrev._kernels.models.mpcn_layers cimport (
    MOST_POINTERS,
    Attention,
    Layer,
    Layers,
    Memory,
    Table,
    Weights,
    co_attend,
    compare_reviews,
    copy_rows,
    first_largest,
    machine_score,
    rectified,
    sum_rows,
)
from fastrev._kernels.models.mpcn_text cimport PairReviews, Review

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(sum_bags)
    DISPATCH_CYTHON(point_pairs)
    DISPATCH_CYTHON(score_pairs)
    """
    double sum_bags(void *job, bint avx2)
    double point_pairs(void *job, bint avx2)
    double score_pairs(void *job, bint avx2)

cdef enum:
    BAGS_PER_PRODUCT = 24
    BAGS_PER_TASK = 2048
    PAIRS_PER_TASK = 256

# A bag is some rows of a table: those in rows[starts[n] : ends[n]].
ctypedef struct BagsJob:
    Table table
    const int32_t *rows
    const int64_t *starts
    const int64_t *ends
    int64_t n_bags
    const Layer *layer  # if it is not NULL, the result is ReLU(layer(sum))
    vec *sums  # room for BAGS_PER_PRODUCT of them
    vec *out

# In the next two, arrays of two are by side.
ctypedef struct PointJob:
    int64_t start
    int64_t stop
    int64_t vectors
    const int64_t *owners[2]  # each pair's place among the distinct ids
    const int64_t *first[2]  # where each of those ids' keys start
    const vec *keys[2]
    vec *affinities  # room, as is the next
    vec *logits[2]
    int64_t *out[2]

ctypedef struct ScoreJob:
    int64_t start
    int64_t stop
    const Layers *net
    const int64_t *owners[2]
    Table gated_sums[2]
    const Review *reviews  # each pointer's choice, as in PairReviews
    const int64_t *first
    const int32_t *place_of
    Table word_keys[MOST_POINTERS]
    Attention attention  # room, as are the next five
    int32_t *places
    vec *parts
    vec *finals
    vec *squared
    vec *terms
    float *out


cdef inline double sum_bags_body "sum_bags_body"(void *task) noexcept nogil:
    cdef const BagsJob *job = <BagsJob *>task
    cdef int64_t vectors = vectors_for(job.table.width)
    cdef int64_t first = 0
    cdef int64_t n_bags, n, start, n_rows
    cdef vec *sums
    while first < job.n_bags:
        n_bags = min(<int64_t>BAGS_PER_PRODUCT, job.n_bags - first)
        sums = job.out + first * vectors if job.layer == NULL else job.sums
        for n in range(n_bags):
            start = job.starts[first + n]
            n_rows = job.ends[first + n] - start
            sum_rows(sums + n * vectors, &job.table, job.rows + start, n_rows, vectors)
        if job.layer != NULL:
            rectified(job.out + first * job.layer.out_vectors, job.layer, sums, n_bags)
        first += n_bags
    return 0


cdef bag_sums(
    table,
    const int32_t[::1] rows,
    const int64_t[::1] starts,
    const int64_t[::1] ends,
    const Layer *layer,
    team,
):
    """A padded row for each bag, and then LANES spare rows. The bags must be in range."""
    cdef Memory memory = Memory()
    cdef Table source = memory.table(table)
    cdef int64_t n_bags = starts.shape[0]
    cdef int64_t vectors = vectors_for(source.width) if layer == NULL else layer.out_vectors
    require(layer == NULL or layer.n_inputs == source.width, "a table does not fit its layer")
    result = memory.array(n_bags + LANES, vectors)
    cdef float[:, ::1] out = result

    def work(int64_t first):
        cdef Memory room = Memory()
        cdef BagsJob job = BagsJob(
            table=source,
            rows=&rows[0],
            starts=&starts[first],
            ends=&ends[first],
            n_bags=min(<int64_t>BAGS_PER_TASK, n_bags - first),
            layer=layer,
            sums=room.take(BAGS_PER_PRODUCT * vectors_for(source.width)),
            out=<vec *>&out[first, 0],
        )
        with nogil:
            sum_bags(&job, use_avx2())

    team.map(work, range(0, n_bags, BAGS_PER_TASK))
    return result


cdef keys_of(table, rows, const Layer *layer, team):
    """ReLU(layer(row)) for each of some rows of a table, as `bag_sums` gives it."""
    offsets = np.arange(len(rows) + 1, dtype=np.int64)
    return bag_sums(table, rows.astype(np.int32), offsets[: len(rows)], offsets[1:], layer, team)


def gate_reviews(Weights weights not None, words, tokens, starts, ends, team):
    """y for each review."""
    require(starts.shape == ends.shape and (starts <= ends).all(), "reviews end before they start")
    require_indexes([starts, ends], len(tokens) + 1, "reviews")
    if len(starts):
        require_indexes(tokens[starts.min() : ends.max()], len(words), "tokens")
    gated = bag_sums(words, tokens, starts, ends, &weights.layers.gate, team)
    return gated[: len(starts), : weights.layers.gate.n_outputs].copy()


cdef class Owners:
    """The users of some pairs, or their items, with the reviews of each distinct one."""

    cdef const int64_t[::1] places
    cdef object gated
    cdef object reviews
    cdef object first
    cdef int64_t most

    def __cinit__(self, const int64_t[::1] places not None, slots, gated):
        require_indexes(places, len(slots), "places")
        require_indexes(slots, min(len(gated), 2**31), "slots", -1)
        is_filled = slots >= 0
        self.places = places
        self.gated = gated
        self.reviews = slots[is_filled].astype(np.int32)
        self.first = np.zeros(len(slots) + 1, np.int64)
        np.cumsum(is_filled.sum(1), out=self.first[1:])
        self.most = slots.shape[1]

    cdef gated_sums(self, team):
        cdef const int64_t[::1] first = self.first
        return bag_sums(self.gated, self.reviews, first[: len(first) - 1], first[1:], NULL, team)


cdef inline double point_pairs_body "point_pairs_body"(void *task) noexcept nogil:
    cdef PointJob *job = <PointJob *>task
    cdef const vec *keys[2]
    cdef int64_t first[2]
    cdef int64_t counts[2]
    cdef int64_t n, side, owner, slot
    for n in range(job.start, job.stop):
        for side in range(2):
            owner = job.owners[side][n]
            first[side] = job.first[side][owner]
            counts[side] = job.first[side][owner + 1] - first[side]
            keys[side] = job.keys[side] + first[side] * job.vectors
        compare_reviews(job.affinities, job.logits, keys, counts, job.vectors)
        for side in range(2):
            slot = first_largest(<const float *>job.logits[side], counts[side], 1)
            job.out[side][n] = first[side] + slot if counts[side] else -1
    return 0


cdef point(const Layer *layer, Owners users, Owners items, team):
    """One pointer's choices, by (side, pair), as places in `Owners.reviews` or -1."""
    cdef int64_t n_pairs = users.places.shape[0]
    cdef int64_t most = max(users.most, items.most)
    cdef int64_t[:, ::1] out = np.empty((2, n_pairs), np.int64)
    cdef const float[:, ::1] keys
    cdef const int64_t[::1] first
    cdef Owners owners
    cdef PointJob whole
    tables = []
    whole.vectors = layer.out_vectors
    for side, owners in enumerate((users, items)):
        keys = keys_of(owners.gated, owners.reviews, layer, team)
        first = owners.first
        tables.append(keys)
        whole.owners[side] = &owners.places[0]
        whole.first[side] = &first[0]
        whole.keys[side] = <const vec *>&keys[0, 0]
        whole.out[side] = &out[<int>side, 0]

    def work(int64_t start):
        cdef Memory room = Memory()
        cdef PointJob job = whole
        job.start = start
        job.stop = min(start + PAIRS_PER_TASK, n_pairs)
        job.affinities = room.take(most * vectors_for(most))
        job.logits[0] = room.take(vectors_for(most))
        job.logits[1] = room.take(vectors_for(most))
        with nogil:
            point_pairs(&job, use_avx2())

    team.map(work, range(0, n_pairs, PAIRS_PER_TASK))
    return np.asarray(out)


def choose_reviews(Weights weights not None, Owners users not None, Owners items not None, team):
    """The review that each pointer picks on each side."""
    require(users.places.shape[0] == items.places.shape[0], "one user and one item a pair")
    cdef const Layers *net = &weights.layers
    cdef Owners owners
    chosen = np.empty((2, users.places.shape[0], net.n_pointers), np.int64)
    for number in range(net.n_pointers):
        places = point(&net.review_keys[number], users, items, team)
        for side, owners in enumerate((users, items)):
            chosen[side, :, number] = np.append(owners.reviews, -1)[places[side]]
    return chosen


cdef inline void gather_keys(ScoreJob *job, int64_t n, int64_t number) noexcept nogil:
    """Fill in the keys of the two reviews that a pointer chose for pair n."""
    cdef Attention *attention = &job.attention
    cdef int64_t vectors = job.net.key_vectors
    cdef int64_t n_words = 0
    cdef int64_t side, at, t
    cdef Review review
    for side in range(2):
        at = job.first[2 * n + side] + number
        review = job.reviews[at] if at < job.first[2 * n + side + 1] else Review(NULL, 0)
        attention.lengths[side] = review.length
        attention.keys[side] = attention.keys[0] + n_words * vectors
        for t in range(review.length):
            job.places[n_words + t] = job.place_of[review.tokens[t]]
        n_words += review.length
    copy_rows(attention.keys[0], &job.word_keys[number], job.places, n_words, vectors)


cdef inline double score_pairs_body "score_pairs_body"(void *task) noexcept nogil:
    cdef ScoreJob *job = <ScoreJob *>task
    cdef const Layers *net = job.net
    cdef int64_t vectors = net.key_vectors
    cdef int64_t side_step = net.summary.in_vectors
    cdef int64_t n, side, number
    cdef int32_t owner
    for n in range(job.start, job.stop):
        for side in range(2):
            owner = job.owners[side][n]
            copy_rows(job.parts + side * side_step, &job.gated_sums[side], &owner, 1, vectors)
        for number in range(net.n_pointers):
            gather_keys(job, n, number)
            co_attend(&job.attention, job.parts + (1 + number) * vectors, side_step, vectors)
        rectified(job.finals, &net.summary, job.parts, 2)
        job.out[n] = machine_score(net, job.finals, job.squared, job.terms)
    return 0


def score_chosen(
    Weights weights not None,
    words,
    Owners users not None,
    Owners items not None,
    PairReviews chosen not None,
    team,
):
    """The scores of pairs whose pointers have chosen."""
    cdef const Layers *net = &weights.layers
    cdef int64_t n_pairs = chosen.n_pairs
    cdef float[::1] out = np.empty(n_pairs, np.float32)
    cdef Memory memory = Memory()
    cdef Owners owners
    cdef ScoreJob whole
    require(len(words) == chosen.n_words, "the word vectors do not fit")
    for side, owners in enumerate((users, items)):
        require(owners.places.shape[0] == n_pairs, "one user and one item a pair")
        require(owners.gated.shape[1] == net.gate.n_outputs, "the gated reviews do not fit")
        whole.owners[side] = &owners.places[0]
        whole.gated_sums[side] = memory.table(owners.gated_sums(team))
    chosen.number_words()
    for number in range(net.n_pointers):
        keys = keys_of(words, chosen.distinct, &net.word_keys[number], team)
        whole.word_keys[number] = memory.table(keys)
    whole.net = net
    whole.reviews = chosen.reviews
    whole.first = chosen.first
    whole.place_of = &chosen.place_of[0]
    whole.out = &out[0]

    def work(int64_t start):
        cdef Memory room = Memory()
        cdef ScoreJob job = whole
        job.start = start
        job.stop = min(start + PAIRS_PER_TASK, n_pairs)
        job.attention = room.attention(chosen.longest, net.key_vectors)
        job.places = <int32_t *>room.take_bytes(2 * chosen.longest * sizeof(int32_t))
        job.parts = room.take(2 * net.summary.in_vectors)
        job.finals = room.take(2 * net.depth_vectors)
        job.squared = room.take(2 * net.depth_vectors)
        job.terms = room.take(net.machine.out_vectors)
        with nogil:
            score_pairs(&job, use_avx2())

    team.map(work, range(0, n_pairs, PAIRS_PER_TASK))
    return np.asarray(out)
