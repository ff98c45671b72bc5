# MPCN on one training pair: its score, and then its loss's gradient, while all is in the cache.
# A name that starts with d_ is the loss's gradient in what follows.

from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES
from fastrev._kernels.common.matrices cimport (
    Product,
    add_scaled,
    multiply,
    row_products,
    vectors_for,
    weighted_sum,
)
from fastrev._kernels.common.simd cimport (
    above,
    first_lane,
    keep_where,
    products,
    softmax,
    splat,
    total,
    vec,
)
from fastrev._kernels.models.mpcn_layers cimport (
    MOST_POINTERS,
    USUAL_VECTORS,
    Attention,
    Layer,
    Layers,
    Table,
    co_attend,
    compare_reviews,
    copy_rows,
    first_largest,
    machine_score,
    rectified,
    row_of,
    sum_rows,
)
from fastrev._kernels.models.mpcn_text cimport Review

# What one pointer computes. The arrays of two are by side.
ctypedef struct Pointer:
    const float *gumbel[2]  # (count,)
    const vec *mask[2]  # dropout for a' and b'
    vec *review_keys  # (n_reviews, key_vectors) F(y)
    vec *affinities  # S
    vec *chances[2]  # (count,) floats: the logits, and then their softmax
    Review chosen[2]
    vec *words  # (both lengths, depth_vectors) x
    vec *d_words  # the same shape; a result
    Attention attention

ctypedef struct Pair:
    # What is given.
    const Layers *net
    Table words
    float temperature
    const Review *reviews  # the user's and then the item's
    int64_t counts[2]
    const vec **sum_masks  # (n_reviews,) dropout for each review's sum
    const vec *final_masks[2]  # dropout for a_f and b_f
    Pointer pointers[MOST_POINTERS]
    # The results.
    vec *gradient  # of the layers; it is added to
    vec *d_sums  # (n_reviews, depth_vectors)
    # Room to work.
    vec *sums  # (n_reviews, depth_vectors)
    vec *gated  # (n_reviews, key_vectors) y
    vec *d_gated
    vec *parts  # (2, 1 + n_pointers, key_vectors) the input of the summary
    vec *d_parts
    vec *finals  # (2, depth_vectors) a_f and b_f
    vec *d_finals
    vec *squared  # the same shape
    vec *terms  # the outputs of the machine's layer
    vec *d_keys  # (n_reviews or both lengths, key_vectors)
    vec *d_means  # (2, key_vectors)
    vec *d_logits[2]  # (count or length,) floats


cdef inline void drop(vec *x, const vec *mask, int64_t vectors) noexcept nogil:
    cdef int64_t v
    for v in range(vectors):
        x[v] *= mask[v]


cdef inline void point(Pair *pair, int64_t number) noexcept nogil:
    """Let a pointer choose a review on each side."""
    cdef Pointer *pointer = &pair.pointers[number]
    cdef int64_t vectors = pair.net.key_vectors
    cdef int64_t *counts = pair.counts
    cdef const vec *keys[2]
    cdef float *logits
    cdef int64_t side, j, slot
    rectified(pointer.review_keys, &pair.net.review_keys[number], pair.gated, counts[0] + counts[1])
    keys[0] = pointer.review_keys
    keys[1] = pointer.review_keys + counts[0] * vectors
    compare_reviews(pointer.affinities, pointer.chances, keys, counts, vectors)
    for side in range(2):
        pointer.chosen[side] = Review(NULL, 0)
        if not counts[side]:
            continue
        logits = <float *>pointer.chances[side]
        for j in range(counts[side]):
            logits[j] = (logits[j] + pointer.gumbel[side][j]) / pair.temperature
        slot = first_largest(logits, counts[side], 1)
        pointer.chosen[side] = pair.reviews[side * counts[0] + slot]
        softmax(<vec *>logits, <vec *>logits, counts[side], vectors_for(counts[side]))


cdef inline void attend(Pair *pair, int64_t number) noexcept nogil:
    """Compare the words of a pointer's two reviews, and write a' and b' among the parts."""
    cdef const Layers *net = pair.net
    cdef Pointer *pointer = &pair.pointers[number]
    cdef Attention *attention = &pointer.attention
    cdef vec *attended = pair.parts + (1 + number) * net.key_vectors
    cdef int64_t n_words = 0
    cdef int64_t side
    cdef Review review
    for side in range(2):
        review = pointer.chosen[side]
        attention.lengths[side] = review.length
        attention.keys[side] = attention.keys[0] + n_words * net.key_vectors
        copy_rows(
            pointer.words + n_words * net.depth_vectors,
            &pair.words,
            review.tokens,
            review.length,
            net.depth_vectors,
        )
        n_words += review.length
    rectified(attention.keys[0], &net.word_keys[number], pointer.words, n_words)
    co_attend(attention, attended, net.summary.in_vectors, net.key_vectors)
    for side in range(2):
        drop(attended + side * net.summary.in_vectors, pointer.mask[side], net.key_vectors)


cdef inline float forward(Pair *pair) noexcept nogil:
    """The pair's score."""
    cdef const Layers *net = pair.net
    cdef int64_t n_reviews = pair.counts[0] + pair.counts[1]
    cdef int64_t j, side, number
    cdef float one = 1
    cdef Review review
    cdef vec *row
    for j in range(n_reviews):
        review = pair.reviews[j]
        row = pair.sums + j * net.depth_vectors
        sum_rows(row, &pair.words, review.tokens, review.length, net.depth_vectors)
        drop(row, pair.sum_masks[j], net.depth_vectors)
    rectified(pair.gated, &net.gate, pair.sums, n_reviews)
    for side in range(2):
        row = pair.parts + side * net.summary.in_vectors
        j = side * pair.counts[0]
        weighted_sum(
            row, &one, 0, pair.gated + j * net.key_vectors, pair.counts[side], net.key_vectors
        )
    for number in range(net.n_pointers):
        point(pair, number)
        attend(pair, number)
    rectified(pair.finals, &net.summary, pair.parts, 2)
    for side in range(2):
        drop(pair.finals + side * net.depth_vectors, pair.final_masks[side], net.depth_vectors)
    return machine_score(net, pair.finals, pair.squared, pair.terms)


cdef inline void linear_backward(
    const Layer *layer,
    vec *gradient,
    const vec *x,
    const vec *d_outputs,
    int64_t n_rows,
    vec *d_x,
    const vec *earlier,
) noexcept nogil:
    """Add a layer's part to `gradient`. Write that of its input, plus any `earlier`, to `d_x`."""
    cdef vec *d_weights = gradient + layer.gradient_at
    cdef vec *d_bias = d_weights + layer.n_outputs * layer.in_vectors
    cdef int64_t n
    cdef Product for_weights = Product(
        out=d_weights,
        start=d_weights,
        start_step=layer.in_vectors,
        left=<const float *>d_outputs,
        row_step=1,
        inner_step=layer.out_vectors * LANES,
        right=x,
        n_rows=layer.n_outputs,
        n_inner=n_rows,
        vectors=layer.in_vectors,
        rectify=False,
    )
    cdef Product for_input = Product(
        out=d_x,
        start=earlier,
        start_step=layer.in_vectors,
        left=<const float *>d_outputs,
        row_step=layer.out_vectors * LANES,
        inner_step=1,
        right=layer.by_output,
        n_rows=n_rows,
        n_inner=layer.n_outputs,
        vectors=layer.in_vectors,
        rectify=False,
    )
    multiply(&for_weights)
    multiply(&for_input)
    for n in range(n_rows):
        add_scaled(d_bias, 1, d_outputs + n * layer.out_vectors, layer.out_vectors)


cdef inline void relu_backward(vec *d_x, const vec *x, int64_t vectors) noexcept nogil:
    cdef int64_t v
    for v in range(vectors):
        d_x[v] = keep_where(above(x[v], splat(0)), d_x[v])


cdef inline void softmax_backward(float *d_x, const float *softened, int64_t n) noexcept nogil:
    """Turn the gradient of a softmax's result into that of its logits."""
    cdef float mean = 0
    cdef int64_t k
    for k in range(n):
        mean += softened[k] * d_x[k]
    for k in range(n):
        d_x[k] = softened[k] * (d_x[k] - mean)


cdef inline void machine_backward(Pair *pair, float d_score) noexcept nogil:
    """Write d_finals. The terms are overwritten by their gradients."""
    cdef const Layers *net = pair.net
    cdef float *term = <float *>pair.terms
    cdef int64_t rank = net.machine.n_outputs - 1
    cdef int64_t r, v
    for r in range(rank):
        term[r] *= d_score
    term[rank] = d_score
    linear_backward(&net.machine, pair.gradient, pair.finals, pair.terms, 1, pair.d_finals, NULL)
    for v in range(net.machine.in_vectors):
        pair.d_finals[v] -= d_score * pair.finals[v] * net.squares.by_output[v]
    add_scaled(
        pair.gradient + net.squares.gradient_at, -d_score / 2, pair.squared, net.squares.in_vectors
    )


cdef inline void attend_backward(Pair *pair, int64_t number) noexcept nogil:
    """Write a pointer's d_words, from the gradients of a' and b'."""
    cdef const Layers *net = pair.net
    cdef Pointer *pointer = &pair.pointers[number]
    cdef const Attention *a = &pointer.attention
    cdef int64_t vectors = net.key_vectors
    cdef int64_t n_words = a.lengths[0] + a.lengths[1]
    cdef vec *d_key = pair.d_keys
    cdef vec *d_attended[2]
    cdef float *d_logits
    cdef float weight, d_logit, share
    cdef int64_t side, s, v
    for side in range(2):
        d_attended[side] = pair.d_parts + side * net.summary.in_vectors + (1 + number) * vectors
        d_logits = <float *>pair.d_logits[side]
        drop(d_attended[side], pointer.mask[side], vectors)
        row_products(<vec *>d_logits, a.keys[side], a.lengths[side], d_attended[side], vectors)
        softmax_backward(d_logits, <const float *>a.weights[side], a.lengths[side])
        weighted_sum(
            pair.d_means + (1 - side) * vectors, d_logits, 1, a.keys[side], a.lengths[side], vectors
        )
    # A key counts in its side's sum, in its own logit and in its side's mean.
    for side in range(2):
        share = <float>1 / max(a.lengths[side], 1)
        for s in range(a.lengths[side]):
            weight = (<const float *>a.weights[side])[s]
            d_logit = (<const float *>pair.d_logits[side])[s]
            for v in range(vectors):
                d_key[v] = (
                    weight * d_attended[side][v]
                    + d_logit * a.means[1 - side][v]
                    + share * pair.d_means[side * vectors + v]
                )
            d_key += vectors
    relu_backward(pair.d_keys, a.keys[0], n_words * vectors)
    linear_backward(
        &net.word_keys[number],
        pair.gradient,
        pointer.words,
        pair.d_keys,
        n_words,
        pointer.d_words,
        NULL,
    )


cdef inline float aligned_product(
    const Pair *pair, Review review, const vec *probes, int64_t n_probes
) noexcept nogil:
    """The sum over t of probes[t] . (the vector of the review's word t)."""
    cdef int64_t vectors = pair.net.depth_vectors
    cdef vec sums = splat(0)
    cdef const vec *word
    cdef int64_t t
    for t in range(min(review.length, n_probes)):
        word = row_of(&pair.words, review.tokens[t])
        if vectors == USUAL_VECTORS:
            sums += products(word, probes + t * vectors, USUAL_VECTORS)
        else:
            sums += products(word, probes + t * vectors, vectors)
    return first_lane(total(sums))


cdef inline int64_t best_match(
    const Pair *pair, const Pointer *pointer, int64_t side, int64_t slot
) noexcept nogil:
    """Which of the pair's reviews on the other side gave a review its logit."""
    cdef const float *affinities = <const float *>pointer.affinities
    cdef int64_t row_length = vectors_for(pair.counts[1]) * LANES
    if side == 0:
        return pair.counts[0] + first_largest(affinities + slot * row_length, pair.counts[1], 1)
    return first_largest(affinities + slot, pair.counts[0], row_length)


cdef inline void point_backward(Pair *pair, int64_t number) noexcept nogil:
    """Add to d_gated, as if the pointer had mixed all the reviews' words by their chances."""
    cdef const Layers *net = pair.net
    cdef const Pointer *pointer = &pair.pointers[number]
    cdef const vec *keys = pointer.review_keys
    cdef int64_t vectors = net.key_vectors
    cdef int64_t n_reviews = pair.counts[0] + pair.counts[1]
    cdef float *d_logits = <float *>pair.d_logits[0]
    cdef const vec *probes
    cdef const float *chances
    cdef float d_affinity
    cdef int64_t side, slot, first, j, match, v
    if not (pair.counts[0] and pair.counts[1]):
        return  # the logits are noise alone
    for v in range(n_reviews * vectors):
        pair.d_keys[v] = splat(0)
    for side in range(2):
        first = side * pair.counts[0]
        chances = <const float *>pointer.chances[side]
        probes = pointer.d_words + side * pointer.chosen[0].length * net.depth_vectors
        for slot in range(pair.counts[side]):
            d_logits[slot] = 0
            if chances[slot] > 1e-12:  # any less is far below the rounding of the largest
                d_logits[slot] = aligned_product(
                    pair, pair.reviews[first + slot], probes, pointer.chosen[side].length
                )
        softmax_backward(d_logits, chances, pair.counts[side])
        for slot in range(pair.counts[side]):
            j = first + slot
            match = best_match(pair, pointer, side, slot)
            d_affinity = d_logits[slot] / pair.temperature
            add_scaled(pair.d_keys + j * vectors, d_affinity, keys + match * vectors, vectors)
            add_scaled(pair.d_keys + match * vectors, d_affinity, keys + j * vectors, vectors)
    relu_backward(pair.d_keys, keys, n_reviews * vectors)
    linear_backward(
        &net.review_keys[number],
        pair.gradient,
        pair.gated,
        pair.d_keys,
        n_reviews,
        pair.d_gated,
        pair.d_gated,
    )


cdef inline void backward(Pair *pair, float d_score) noexcept nogil:
    """Write the results. It must follow `forward`."""
    cdef const Layers *net = pair.net
    cdef int64_t n_reviews = pair.counts[0] + pair.counts[1]
    cdef int64_t vectors = net.key_vectors
    cdef int64_t side, number, j, v
    machine_backward(pair, d_score)
    for side in range(2):
        drop(pair.d_finals + side * net.depth_vectors, pair.final_masks[side], net.depth_vectors)
    relu_backward(pair.d_finals, pair.finals, 2 * net.depth_vectors)
    linear_backward(&net.summary, pair.gradient, pair.parts, pair.d_finals, 2, pair.d_parts, NULL)
    for j in range(n_reviews):
        side = j >= pair.counts[0]
        for v in range(vectors):
            pair.d_gated[j * vectors + v] = pair.d_parts[side * net.summary.in_vectors + v]
    for number in range(net.n_pointers):
        attend_backward(pair, number)
        point_backward(pair, number)
    relu_backward(pair.d_gated, pair.gated, n_reviews * vectors)
    linear_backward(
        &net.gate, pair.gradient, pair.sums, pair.d_gated, n_reviews, pair.d_sums, NULL
    )
    for j in range(n_reviews):
        drop(pair.d_sums + j * net.depth_vectors, pair.sum_masks[j], net.depth_vectors)
