"""Loops over each id's own rows: a ridge regression for each, and sums over similar partners."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes

cdef enum:
    MOST_STEPS = 12
    N_SUMS = 8

cdef int64_t ROWS_PER_TASK = 8192, PAIRS_PER_TASK = 1024


cdef inline float dot(const float *a, const float *b, Py_ssize_t width) noexcept nogil:
    cdef float[LANES] sums
    cdef Py_ssize_t at, lane
    cdef float total = 0
    for lane in range(LANES):
        sums[lane] = 0
    for at in range(width // LANES):
        for lane in range(LANES):
            sums[lane] += a[at * LANES + lane] * b[at * LANES + lane]
    for lane in range(LANES):
        total += sums[lane]
    return total


cdef inline void add(float *out, float scale, const float *row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(width):
        out[k] += scale * row[k]


cdef check_lists(starts, partners, n_partners):
    require(len(starts) and (np.diff(starts) >= 0).all(), "starts decrease")
    require_indexes(starts, len(partners) + 1, "starts")
    require_indexes(partners, n_partners, "partners")


def ridge_by_owner(
    const int64_t[::1] starts not None,
    const int32_t[::1] partners not None,
    const float[::1] targets not None,
    const float[:, ::1] features not None,
    const float[::1] trust not None,
    const float[::1] penalties not None,
    team,
):
    """For each owner, regress its targets on its partners' features, each weighted by its trust.

    Conjugate gradients: exact for an owner with few rows, and linear in the rows for any.
    """
    cdef Py_ssize_t width = features.shape[1]
    check_lists(starts, partners, features.shape[0])
    require(width and width % LANES == 0 and trust.shape[0] == features.shape[0], "features")
    require(targets.shape[0] == partners.shape[0] and penalties.shape[0] == starts.shape[0] - 1, "sizes")
    solved = np.zeros((penalties.shape[0], width), np.float32)
    cdef float[:, ::1] out = solved

    def solve(cut):
        cdef float[:, ::1] scratch = np.empty((3, width), np.float32)
        cdef float *rest = &scratch[0, 0]
        cdef float *direction = &scratch[1, 0]
        cdef float *image = &scratch[2, 0]
        cdef const float *row
        cdef Py_ssize_t owner, n, k, step, first = cut[0], last = cut[1]
        cdef float size, smaller, length
        with nogil:
            for owner in range(first, last):
                for k in range(width):
                    rest[k] = direction[k] = 0
                for n in range(starts[owner], starts[owner + 1]):
                    add(rest, trust[partners[n]] * targets[n], &features[partners[n], 0], width)
                size = 1
                for step in range(min(starts[owner + 1] - starts[owner], MOST_STEPS)):
                    smaller = dot(rest, rest, width)
                    if not smaller > 1e-12:
                        break
                    for k in range(width):
                        direction[k] = rest[k] + smaller / size * direction[k]
                        image[k] = penalties[owner] * direction[k]
                    for n in range(starts[owner], starts[owner + 1]):
                        row = &features[partners[n], 0]
                        add(image, trust[partners[n]] * dot(row, direction, width), row, width)
                    size, length = smaller, smaller / dot(direction, image, width)
                    add(&out[owner, 0], length, direction, width)
                    add(rest, -length, image, width)

    team.map(solve, even_cuts(np.asarray(starts), 1 + partners.shape[0] // ROWS_PER_TASK))
    return solved


cdef class Likeness:
    """How an owner rated the partners that are like a target, by shared raters and by text."""

    cdef const int64_t[::1] starts, their_starts
    cdef const int32_t[::1] partners, their_owners
    cdef const float[::1] residuals, biases, weights, norms
    cdef const float[:, ::1] vectors

    def __cinit__(self, own, theirs, weights, biases, vectors):
        """`own` and `theirs` are each side's (starts, partners, residuals).

        `weights` say how much an owner counts as a shared rater. The rest are the partners'.
        """
        check_lists(own[0], own[1], len(theirs[0]) - 1)
        check_lists(theirs[0], theirs[1], len(own[0]) - 1)
        require(len(own[1]) == len(own[2]) and len(weights) == len(own[0]) - 1, "owners")
        require(len(biases) == len(vectors) == len(theirs[0]) - 1 and vectors.shape[1] % LANES == 0, "partners")
        self.starts, self.partners, self.residuals = own
        self.their_starts, self.their_owners = theirs[0], theirs[1]
        self.weights, self.biases, self.vectors = weights, biases, vectors
        whose = np.repeat(np.arange(len(biases)), np.diff(theirs[0]))
        squares = np.bincount(whose, weights[theirs[1][theirs[0][0]:theirs[0][len(biases)]]], len(biases))
        self.norms = (1 / np.sqrt(squares + 1e-9)).astype(np.float32)

    cdef void pair(self, int32_t owner, int32_t target, float *marks, double *sums) noexcept nogil:
        cdef Py_ssize_t n, m, width = self.vectors.shape[1]
        cdef int32_t other
        cdef float shared, text
        for m in range(self.their_starts[target], self.their_starts[target + 1]):
            marks[self.their_owners[m]] = self.weights[self.their_owners[m]]
        marks[owner] = 0
        for n in range(self.starts[owner], self.starts[owner + 1]):
            other, shared = self.partners[n], 0
            if other == target:
                continue
            for m in range(self.their_starts[other], self.their_starts[other + 1]):
                shared += marks[self.their_owners[m]]
            shared *= self.norms[other] * self.norms[target]
            text = max(dot(&self.vectors[other, 0], &self.vectors[target, 0], width), 0)
            text = text * text * text
            sums[0] += shared
            sums[1] += shared * self.residuals[n]
            sums[2] += shared * self.biases[other]
            sums[3] += shared * shared
            sums[4] += shared * shared * self.residuals[n]
            sums[5] += text
            sums[6] += text * self.residuals[n]
            sums[7] += text * self.biases[other]
        for m in range(self.their_starts[target], self.their_starts[target + 1]):
            marks[self.their_owners[m]] = 0

    def sums(self, const int32_t[::1] owners not None, const int32_t[::1] targets not None, team):
        """With s the raters' cosine and t the texts' cubed, sums of s, s r, s b, s², s² r, t, t r, t b."""
        require(owners.shape[0] == targets.shape[0], "columns are uneven")
        require_indexes(owners, self.weights.shape[0], "owners")
        require_indexes(targets, self.biases.shape[0], "targets")
        result = np.zeros((owners.shape[0], N_SUMS))
        cdef double[:, ::1] out = result
        waiting = iter(range(0, owners.shape[0], PAIRS_PER_TASK))

        def work(_):
            cdef float[::1] marks = np.zeros(self.weights.shape[0], np.float32)
            cdef Py_ssize_t first, n
            for first in waiting:
                with nogil:
                    for n in range(first, min(first + PAIRS_PER_TASK, owners.shape[0])):
                        self.pair(owners[n], targets[n], &marks[0], &out[n, 0])

        team.map(work, range(min(team.size, 1 + owners.shape[0] // PAIRS_PER_TASK)))
        return result
