"""Vector arithmetic for L-BFGS, summed in a fixed order, which BLAS does not promise."""

cimport cython
from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.crew cimport Crew, Job
from fastrev._kernels.common.simd cimport first_lane, splat, total, vec

import numpy as np

from fastrev._kernels.common.arrays import require

cdef enum:
    # To limit rounding, a float sum covers this many vectors and is then added to a double.
    VECTORS_PER_SUM = 64
    VECTORS_PER_TASK = 32 * VECTORS_PER_SUM

# Each array has `vectors` vectors. Any of them may be the same array.
ctypedef struct AxpyDotJob:
    vec *out  # NULL for base @ probe alone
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
        if job.out:
            for v in range(start, stop):
                updated = job.base[v] + job.scale * job.step[v]
                job.out[v] = updated
                partial_dot += updated * job.probe[v]
        else:
            for v in range(start, stop):
                partial_dot += job.base[v] * job.probe[v]
        dot += first_lane(total(partial_dot))
        start = stop
    return dot


@cython.final
cdef class _Pass(Job):
    """One pass over whole vectors, cut into tasks."""

    cdef AxpyDotJob whole
    cdef double[::1] dots
    cdef tuple arrays_of_whole  # keeps alive what its pointers point to

    def __cinit__(self, const float[::1] base, const float[::1] probe):
        # Tested here first, because a call into Python would cost as much as a short vector does.
        if base.shape[0] % LANES or base.shape[0] != probe.shape[0]:
            require(False, "vectors are uneven or not padded")
        self.whole.base = <const vec *> &base[0]
        self.whole.probe = <const vec *> &probe[0]
        self.whole.vectors = base.shape[0] // LANES
        self.n_tasks = (self.whole.vectors + VECTORS_PER_TASK - 1) // VECTORS_PER_TASK
        self.dots = np.empty(self.n_tasks)

    cdef double run(self, Crew crew) except? -1:
        crew.run(self)
        cdef double result = 0
        cdef Py_ssize_t task
        for task in range(self.n_tasks):
            result += self.dots[task]
        return result

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef AxpyDotJob job = self.whole
        cdef int64_t first = task * VECTORS_PER_TASK
        job.vectors = min(job.vectors - first, <int64_t> VECTORS_PER_TASK)
        job.base += first
        job.probe += first
        if job.out:
            job.out += first
            job.step += first
        self.dots[task] = run_axpy_dot(&job, use_avx2())


def dot(a not None, b not None, Crew crew not None):
    """a @ b."""
    cdef _Pass job = _Pass(a, b)
    job.arrays_of_whole = a, b
    return job.run(crew)


def axpy_dot(
    float[::1] out not None,
    base not None,
    float scale,
    const float[::1] step not None,
    probe not None,
    Crew crew not None,
):
    """Set out = base + scale * step, and return out @ probe."""
    if not out.shape[0] == step.shape[0] == len(base):
        require(False, "vectors are uneven")
    cdef _Pass job = _Pass(base, probe)
    job.whole.out = <vec *> &out[0]
    job.whole.step = <const vec *> &step[0]
    job.whole.scale = scale
    job.arrays_of_whole = out, base, step, probe
    return job.run(crew)
