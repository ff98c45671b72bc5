"""The kernels of MF, HFT and CMLE in plain Numba, with the same algorithms and random streams.

Each function makes a kernel. With `fixed_k=0` that reads the number of factors from its arrays, as
most code does. Any other value is compiled in, which makes some kernels faster and others slower.
Ids are unsigned, which spares the check for a negative index.
"""

import numba
import numpy as np
from numba import float32, uint32, uint64

jit = numba.njit(nogil=True, fastmath=True, error_model="numpy")
ONE = np.float32(1)
TWO = np.float32(2)


@jit
def next_bits(state):
    """SplitMix64: the next state, and 64 random bits."""
    state = uint64(state) + uint64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state, z ^ (z >> uint64(31))


@jit
def open_stream(seed, key):
    return next_bits(uint64(seed) ^ next_bits(uint64(key))[1])[1]


def mf_epoch(fixed_k):
    @jit
    def kernel(users, items, ratings, p, q, user_terms, item_terms, rate):
        """An id's terms are its bias, the bias's step and decay, and its factors' penalty."""
        n_factors = fixed_k or p.shape[1]
        squared_error = 0.0
        for n in range(len(ratings)):
            u, i = users[n], items[n]
            dot = float32(0)
            for k in range(n_factors):
                dot += p[u, k] * q[i, k]
            b_u, b_i = user_terms[u, 0], item_terms[i, 0]
            error = ratings[n] - b_u - b_i - dot
            step = rate * error
            user_terms[u, 0] = b_u * (ONE - rate * user_terms[u, 2]) + step * user_terms[u, 1]
            item_terms[i, 0] = b_i * (ONE - rate * item_terms[i, 2]) + step * item_terms[i, 1]
            shrink_p = ONE / (ONE + rate * user_terms[u, 3])
            shrink_q = ONE / (ONE + rate * item_terms[i, 3])
            for k in range(n_factors):
                p_uk, q_ik = p[u, k], q[i, k]
                p[u, k] = (p_uk + step * q_ik) * shrink_p
                q[i, k] = (q_ik + step * p_uk) * shrink_q
            squared_error += error * error
        return squared_error

    return kernel


def hft_gradient(fixed_k):
    @jit
    def kernel(users, items, ratings, x, b, counts, x_gradient, b_gradient):
        """Users and items share each table, with the items last. Every penalty is 1."""
        n_factors = fixed_k or x.shape[1]
        loss = 0.0
        for row in range(len(x)):
            squares = b[row] * b[row]
            b_gradient[row] = TWO * b[row]
            for k in range(n_factors):
                squares += x[row, k] * x[row, k]
                x_gradient[row, k] = TWO * x[row, k]
            loss += squares

        exponentials = np.empty(n_factors, np.float32)
        for document in range(len(counts)):
            row = uint64(len(x) - len(counts) + document)
            largest = x[row, 0]
            for k in range(n_factors):
                largest = max(largest, x[row, k])
            total = length = matched = float32(0)
            for k in range(n_factors):
                exponentials[k] = np.exp(x[row, k] - largest)
                total += exponentials[k]
                length += counts[document, k]
                matched += counts[document, k] * x[row, k]
            loss += length * (largest + np.log(total)) - matched
            for k in range(n_factors):
                x_gradient[row, k] += exponentials[k] * (length / total) - counts[document, k]

        # On one thread a single pass serves both sides. fastrev's makes one for each.
        for n in range(len(ratings)):
            u, i = users[n], items[n]
            error = b[u] + b[i] - ratings[n]
            for k in range(n_factors):
                error += x[u, k] * x[i, k]
            for k in range(n_factors):
                x_gradient[u, k] += TWO * error * x[i, k]
            for k in range(n_factors):
                x_gradient[i, k] += TWO * error * x[u, k]
            b_gradient[u] += TWO * error
            b_gradient[i] += TWO * error
            loss += error * error
        return loss

    return kernel


def topic_draws(fixed_k):
    @jit
    def kernel(offsets, words, counts, theta, phi, seed):
        """A document is a bag of distinct words with their counts."""
        n_topics = fixed_k or theta.shape[1]
        by_document = np.zeros(theta.shape, np.int32)
        by_word = np.zeros(phi.shape, np.int32)
        cumulative = np.empty(n_topics, np.float32)
        stream = open_stream(seed, 0)
        bits = uint64(0)
        has_half_left = False
        for document in range(len(theta)):
            for entry in range(offsets[document], offsets[document + 1]):
                word = words[entry]
                mass = float32(0)
                for k in range(n_topics):
                    mass += theta[document, k] * phi[word, k]
                    cumulative[k] = mass
                for _ in range(counts[entry]):
                    if has_half_left:
                        bits >>= uint64(32)
                    else:
                        stream, bits = next_bits(stream)
                    has_half_left = not has_half_left
                    drawn = mass * float32(uint32(bits & uint64(0xFFFFFF))) * float32(2.0**-24)
                    topic = 0
                    for k in range(n_topics - 1):  # counting needs no branch, unlike searching
                        topic += cumulative[k] <= drawn
                    by_document[document, uint64(topic)] += 1
                    by_word[word, uint64(topic)] += 1
        return by_document, by_word

    return kernel


@jit
def draw_negatives(targets, buckets, stream):
    """Fill all but the first target from an alias table, and return the stream."""
    for j in range(1, len(targets)):
        stream, bits = next_bits(stream)
        own = ((bits >> uint64(32)) * uint64(len(buckets))) >> uint64(32)
        threshold, alias = buckets[own, 0], buckets[own, 1]
        targets[j] = uint32(own) if uint32(bits) < threshold else alias
    return stream


def cmle_words(fixed_k):
    @jit
    def kernel(offsets, words, reviews, inputs, outputs, buckets, window, negatives, rate, seed):
        """Two running sums stand for the context, as in word_level.pyx."""
        n_factors = fixed_k or reviews.shape[1]
        longest = 0
        for review in range(len(reviews)):
            longest = max(longest, offsets[review + 1] - offsets[review])
        entered = np.empty((longest, n_factors), np.float32)
        steps = np.empty((longest, n_factors), np.float32)
        e_sum = np.empty(n_factors, np.float32)
        step_sum = np.empty(n_factors, np.float32)
        v_bar = np.empty(n_factors, np.float32)
        v_bar_step = np.empty(n_factors, np.float32)
        targets = np.empty(1 + negatives, np.uint32)
        gains = np.empty(1 + negatives, np.float32)
        for review in range(len(reviews)):
            text = words[offsets[review] : offsets[review + 1]]
            stream = open_stream(seed, review)
            e_sum[:] = 0
            step_sum[:] = 0
            for centre in range(-window, len(text) + window):
                entering, leaving = centre + window, centre - window
                if entering < len(text):
                    word = text[entering]
                    for k in range(n_factors):
                        entered[entering, k] = inputs[word, k]
                        e_sum[k] += inputs[word, k]

                if 0 <= centre < len(text):
                    targets[0] = text[centre]
                    stream = draw_negatives(targets, buckets, stream)
                    n_context = min(entering, len(text) - 1) - max(leaving, 0)
                    share = ONE / float32(n_context) if n_context else float32(0)
                    for k in range(n_factors):
                        v_bar[k] = reviews[review, k] + share * (e_sum[k] - entered[centre, k])
                        v_bar_step[k] = 0
                    for j in range(len(targets)):
                        target = targets[j]
                        logit = float32(0)
                        for k in range(n_factors):
                            logit += v_bar[k] * outputs[target, k]
                        gains[j] = logit
                    for j in range(len(targets)):
                        gain = rate * (float32(j == 0) - ONE / (ONE + np.exp(-gains[j])))
                        gains[j] = float32(0) if j and targets[j] == targets[0] else gain
                    for j in range(len(targets)):
                        target, gain = targets[j], gains[j]
                        for k in range(n_factors):
                            before = outputs[target, k]
                            v_bar_step[k] += gain * before
                            outputs[target, k] = before + gain * v_bar[k]
                    for k in range(n_factors):
                        reviews[review, k] += v_bar_step[k]
                        steps[centre, k] = share * v_bar_step[k]
                        step_sum[k] += share * v_bar_step[k]

                if leaving >= 0:
                    word = text[leaving]
                    for k in range(n_factors):
                        inputs[word, k] += step_sum[k] - steps[leaving, k]
                        e_sum[k] -= entered[leaving, k]
                    if leaving >= window:
                        for k in range(n_factors):
                            step_sum[k] -= steps[leaving - window, k]

    return kernel
