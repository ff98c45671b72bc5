"""Vector arithmetic for L-BFGS, summed in a fixed order, which BLAS does not promise."""

from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2

from fastrev._kernels.common.arrays import require

cdef extern from "vectors.h" nogil:
    ctypedef struct StepJob:
        float *out
        const float *base
        const float *step
        const float *probe
        float scale
        int64_t vectors
    double step_and_dot(StepJob *job, bint avx2)


def axpy_dot(
    float[::1] out not None,
    const float[::1] base not None,
    float scale,
    const float[::1] step not None,
    const float[::1] probe not None,
):
    """Set out = base + scale * step, and return out @ probe. The arguments may be one array."""
    cdef Py_ssize_t size = out.shape[0]
    if size % LANES or not size == base.shape[0] == step.shape[0] == probe.shape[0]:
        require(False, "vectors are uneven or not padded")
    cdef StepJob job = StepJob(&out[0], &base[0], &step[0], &probe[0], scale, size // LANES)
    cdef double product
    with nogil:
        product = step_and_dot(&job, use_avx2())
    return product
