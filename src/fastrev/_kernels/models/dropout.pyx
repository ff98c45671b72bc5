"""Dropout masks. dropout.pyi gives the shapes."""

from libc.stdint cimport int64_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2

import numpy as np

from fastrev._kernels.common.arrays import padded, require

cdef extern from "dropout.h" nogil:
    ctypedef struct MaskJob:
        float *out
        int64_t vectors
        float chance
        uint64_t seed
    double fill_mask(MaskJob *job, bint avx2)


def dropout_mask(Py_ssize_t size, float chance, uint64_t seed):
    """Zeros with this chance, and elsewhere the factor that keeps the mean at one."""
    require(size >= 0 and 0 <= chance < 1, "size or chance")
    mask = np.empty(padded(size + 1), np.float32)  # whole vectors, and at least one
    cdef float[::1] out = mask
    cdef MaskJob job = MaskJob(out=&out[0], vectors=out.shape[0] // LANES, chance=chance, seed=seed)
    with nogil:
        fill_mask(&job, use_avx2())
    return mask[:size]
