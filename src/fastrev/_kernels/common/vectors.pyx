"""Vector arithmetic for L-BFGS, summed in a fixed order, which BLAS does not promise."""

from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2

from fastrev._kernels.common.arrays import require

cdef extern from "vectors.h" nogil:
    ctypedef struct AxpyDotJob:
        float *out
        const float *base
        const float *step
        const float *probe
        float scale
        int64_t vectors
    double c_axpy_dot "axpy_dot"(AxpyDotJob *job, bint avx2)


def axpy_dot(
    float[::1] out not None,
    const float[::1] base not None,
    float scale,
    const float[::1] step not None,
    const float[::1] probe not None,
):
    """Set out = base + scale * step, and return out @ probe."""
    cdef Py_ssize_t size = out.shape[0]
    cdef bint same_sizes = size == base.shape[0] == step.shape[0] == probe.shape[0]
    # Tested here first, because a call into Python would cost as much as a short vector does.
    if size % LANES or not same_sizes:
        require(False, "vectors are uneven or not padded")
    cdef AxpyDotJob job = AxpyDotJob(
        out=&out[0],
        base=&base[0],
        step=&step[0],
        probe=&probe[0],
        scale=scale,
        vectors=size // LANES,
    )
    cdef double dot
    with nogil:
        dot = c_axpy_dot(&job, use_avx2())
    return dot
