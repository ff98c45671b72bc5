"""Vector arithmetic for L-BFGS, summed in a fixed order, which BLAS does not promise."""

from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport first_lane, splat, total, vec

from fastrev._kernels.common.arrays import require

cdef enum:
    # To limit rounding, a float sum covers this many vectors and is then added to a double.
    VECTORS_PER_SUM = 64

# Each array has `vectors` vectors. Any of them may be the same array.
ctypedef struct AxpyDotJob:
    vec *out
    const vec *base
    const vec *step
    const vec *probe
    float scale
    int64_t vectors

cdef extern from * nogil:
    "DISPATCH_CYTHON(run_axpy_dot)"
    double run_axpy_dot(void *job, bint avx2)


cdef inline double axpy_dot_body "run_axpy_dot_body"(void *task) noexcept nogil:
    cdef AxpyDotJob job = (<AxpyDotJob *>task)[0]
    cdef double dot = 0
    cdef int64_t start = 0
    cdef int64_t stop, v
    cdef vec updated, partial_dot
    while start < job.vectors:
        stop = min(start + VECTORS_PER_SUM, job.vectors)
        partial_dot = splat(0)
        for v in range(start, stop):
            updated = job.base[v] + job.scale * job.step[v]
            job.out[v] = updated
            partial_dot += updated * job.probe[v]
        dot += first_lane(total(partial_dot))
        start = stop
    return dot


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
        out=<vec *>&out[0],
        base=<const vec *>&base[0],
        step=<const vec *>&step[0],
        probe=<const vec *>&probe[0],
        scale=scale,
        vectors=size // LANES,
    )
    cdef double dot
    with nogil:
        dot = run_axpy_dot(&job, use_avx2())
    return dot
