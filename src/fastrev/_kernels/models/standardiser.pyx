"""The centring of a text encoder's features. standardiser.pyi gives the shapes."""

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from "math.h":
    const float INFINITY


cdef inline float relu(float x) noexcept nogil:
    """NaN stays NaN."""
    return <float>0 if x < 0 else x


def centre(
    const float[:, ::1] pooled not None,
    const float[::1] bias not None,
    const float[::1] prior_sum not None,
    float weight,
):
    """ReLU(pooled + bias) less its mean, with zeros for an empty text, and that mean."""
    cdef Py_ssize_t width = pooled.shape[1]
    require(0 < width == bias.shape[0] == prior_sum.shape[0], "widths differ")
    centred = np.empty((pooled.shape[0], width), np.float32)
    means = np.array(prior_sum)
    cdef float[:, ::1] out = centred
    cdef float[::1] mean = means
    cdef Py_ssize_t text, f
    for text in range(pooled.shape[0]):
        for f in range(width):
            out[text, f] = relu(pooled[text, f] + bias[f])
        for f in range(width):
            mean[f] += out[text, f]
    for f in range(width):
        mean[f] *= weight
    for text in range(pooled.shape[0]):
        if pooled[text, 0] != -INFINITY:
            for f in range(width):
                out[text, f] -= mean[f]
    return centred, means


def centre_gradient(
    float[:, ::1] slope not None,
    const float[:, ::1] features not None,
    const float[:, ::1] pooled not None,
    const float[::1] bias not None,
    float through_variance,
    float scale,
    float weight,
):
    """Turn the slope in the standardised features into the slope in `pooled`."""
    cdef Py_ssize_t n_texts = slope.shape[0]
    cdef Py_ssize_t width = slope.shape[1]
    require(n_texts == features.shape[0] == pooled.shape[0], "numbers of texts differ")
    require(0 < width == features.shape[1] == pooled.shape[1] == bias.shape[0], "widths differ")
    cdef float[::1] through_mean = np.zeros(width, np.float32)
    cdef Py_ssize_t text, f
    cdef float value
    for text in range(n_texts):
        if pooled[text, 0] != -INFINITY:
            for f in range(width):
                value = slope[text, f] + through_variance * features[text, f]
                slope[text, f] = scale * value
            for f in range(width):
                through_mean[f] += slope[text, f]
    for f in range(width):
        through_mean[f] *= weight
    for text in range(n_texts):
        for f in range(width):
            slope[text, f] -= through_mean[f]
        for f in range(width):
            value = slope[text, f]
            slope[text, f] = value if pooled[text, f] + bias[f] > 0 else <float>0
