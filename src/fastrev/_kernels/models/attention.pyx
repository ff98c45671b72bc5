"""NARRE's attention over each id's reviews, and its gradient. attention.pyi gives the shapes."""

from libc.math cimport expf
from libc.stdint cimport int64_t, uint8_t

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from "math.h":
    const float INFINITY


cdef void masked_softmax(
    float *out, const float *logits, const uint8_t *is_read, Py_ssize_t n_slots
) noexcept nogil:
    """Write the weights of the slots that are read. `out` starts as zeros."""
    cdef float top = -INFINITY
    cdef float mass = 0
    cdef Py_ssize_t slot
    for slot in range(n_slots):
        if is_read[slot]:
            top = max(top, logits[slot])
    for slot in range(n_slots):
        if is_read[slot]:
            out[slot] = expf(logits[slot] - top)
            mass += out[slot]
    for slot in range(n_slots):
        if is_read[slot]:
            out[slot] /= mass


def attend(
    const float[:, ::1] logits not None,
    const uint8_t[:, ::1] is_read not None,
    const float[:, ::1] reviews not None,
):
    """Each id's weighted sum of its reviews, and the weights."""
    cdef Py_ssize_t n_ids = logits.shape[0]
    cdef Py_ssize_t n_slots = logits.shape[1]
    require(is_read.shape[0] == n_ids and is_read.shape[1] == n_slots, "the mask's shape")
    require(reviews.shape[0] == n_ids * n_slots, "one review a slot")
    attended = np.zeros((n_ids, reviews.shape[1]), np.float32)
    attention = np.zeros((n_ids, n_slots), np.float32)
    cdef float[:, ::1] sums = attended
    cdef float[:, ::1] weights = attention
    cdef Py_ssize_t n, slot, k
    cdef float weight
    for n in range(n_ids):
        masked_softmax(&weights[n, 0], &logits[n, 0], &is_read[n, 0], n_slots)
        for slot in range(n_slots):
            weight = weights[n, slot]
            if weight != 0:
                for k in range(reviews.shape[1]):
                    sums[n, k] += weight * reviews[n * n_slots + slot, k]
    return attended, attention


def attend_gradient(
    const float[:, ::1] slope not None,
    const float[:, ::1] weights not None,
    const float[:, ::1] reviews not None,
):
    """The slopes in the reviews and in the logits, from the slope in the weighted sums."""
    cdef Py_ssize_t n_ids = weights.shape[0]
    cdef Py_ssize_t n_slots = weights.shape[1]
    cdef Py_ssize_t width = reviews.shape[1]
    require(slope.shape[0] == n_ids and slope.shape[1] == width, "the slope's shape")
    require(reviews.shape[0] == n_ids * n_slots, "one review a slot")
    reviews_slope = np.zeros((n_ids * n_slots, width), np.float32)
    logits_slope = np.zeros((n_ids, n_slots), np.float32)
    cdef float[:, ::1] for_reviews = reviews_slope
    cdef float[:, ::1] for_logits = logits_slope
    cdef Py_ssize_t n, slot, k, row
    cdef float weight, product, mean_product
    for n in range(n_ids):
        mean_product = 0
        for slot in range(n_slots):
            weight = weights[n, slot]
            if weight == 0:
                continue
            row = n * n_slots + slot
            product = 0
            for k in range(width):
                for_reviews[row, k] = weight * slope[n, k]
                product += slope[n, k] * reviews[row, k]
            for_logits[n, slot] = product
            mean_product += weight * product
        for slot in range(n_slots):
            for_logits[n, slot] = weights[n, slot] * (for_logits[n, slot] - mean_product)
    return reviews_slope, logits_slope


def sum_by_place(
    const float[:, ::1] rows not None, const int64_t[::1] places not None, Py_ssize_t n_places
):
    """For each place, the sum of the rows that have it."""
    require(places.shape[0] == rows.shape[0], "one place a row")
    result = np.zeros((n_places, rows.shape[1]), np.float32)
    cdef float[:, ::1] sums = result
    cdef Py_ssize_t row, k, place
    for row in range(rows.shape[0]):
        place = places[row]
        if not 0 <= place < n_places:
            require(False, "places are out of range")
        for k in range(rows.shape[1]):
            sums[place, k] += rows[row, k]
    return result
