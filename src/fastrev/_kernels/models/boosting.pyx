"""Grows boosted regression trees whose thresholds are drawn at random."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport (
    index_below, ivec, keep_where, next_bits, open_stream, prefetch_row, splat, vec,
)

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

cdef enum:
    BINS = 64
    # A tree's features of one row are packed into one vector, a byte each and three to a lane.
    BYTES_USED = 3
    TREE_FEATURES = BYTES_USED * LANES
    ROWS_PER_BLOCK = 64
    ROWS_AHEAD = 16
    MOST_NODES = 127

MOST_EDGES = BINS - 1

cdef extern from * nogil:
    "DISPATCH_CYTHON(run_grow)"
    double run_grow(void *job, bint avx2)


def write_bins(
    const float[:, :] rows not None, const float[:, ::1] edges not None, uint8_t[:, :] out not None
):
    """out[feature, row] is how many of the feature's edges are below the row's value."""
    require(np.shape(edges) == (rows.shape[1], MOST_EDGES), "each feature needs its edges")
    require(np.shape(out) == (rows.shape[1], rows.shape[0]), "out has another shape")
    cdef Py_ssize_t feature, row, below, halving, half
    cdef float value
    with nogil:
        for feature in range(rows.shape[1]):
            for row in range(rows.shape[0]):
                value = rows[row, feature]
                below = 0
                for halving in range(1, 7):  # a binary search with no branch
                    half = BINS >> halving
                    below += half * (edges[feature, below + half - 1] < value)
                out[feature, row] = below


# Some rows' number, and the sum of their residuals.
ctypedef struct Tally:
    int64_t count
    double sum

ctypedef struct Node:
    int64_t first  # its rows are order[first : first + tally.count]
    Tally tally
    int32_t left  # its left child, or itself
    # Its best split, which it may never make. Rows above the edge go right.
    double gain
    int32_t feature
    int32_t edge
    Tally right

ctypedef struct GrowJob:
    const uint8_t *bins  # (n_features, n_rows)
    const int32_t *n_edges  # (n_features,)
    int64_t n_rows
    int64_t most_leaves
    int64_t smallest_leaf
    double penalty
    double rate
    uint64_t stream
    float *residuals  # (n_rows,)
    # The rest belongs to one tree.
    int32_t[TREE_FEATURES] features
    int64_t n_features
    ivec *packed  # (n_rows,): place p is the byte p // LANES of the lane p % LANES
    int32_t *order  # (n_rows,): the rows, with each node's together
    int32_t *spare  # (n_rows,)
    Node[MOST_NODES] nodes
    int64_t n_nodes


cdef inline void pack_block(GrowJob *job, int64_t first, int64_t n_rows) noexcept nogil:
    cdef int32_t[LANES][ROWS_PER_BLOCK] lanes
    cdef const uint8_t *bins = job.bins + first
    cdef const uint8_t *low
    cdef const uint8_t *middle
    cdef const uint8_t *high
    cdef int32_t *out = <int32_t *>(job.packed + first)
    cdef int64_t lane, n
    for lane in range(LANES):
        low = bins + job.features[lane] * job.n_rows
        middle = bins + job.features[LANES + lane] * job.n_rows
        high = bins + job.features[2 * LANES + lane] * job.n_rows
        for n in range(n_rows):
            lanes[lane][n] = low[n] | middle[n] << 8 | high[n] << 16
    for n in range(n_rows):
        for lane in range(LANES):
            out[n * LANES + lane] = lanes[lane][n]


cdef inline void pack_rows(GrowJob *job) noexcept nogil:
    cdef int64_t n_left_over = job.n_rows % ROWS_PER_BLOCK
    cdef int64_t block
    for block in range(job.n_rows // ROWS_PER_BLOCK):
        pack_block(job, block * ROWS_PER_BLOCK, ROWS_PER_BLOCK)
    pack_block(job, job.n_rows - n_left_over, n_left_over)


cdef inline void tally_rights(
    const GrowJob *job, Node *node, const int32_t *edges, Tally *rights
) noexcept nogil:
    """For each of the tree's features, tally the node's rows that are above an edge."""
    # Adding 127 - edge to a bin sets the byte's highest bit just if the bin is above the edge.
    cdef int32_t[LANES] lanes
    cdef int64_t lane, byte, n
    for lane in range(LANES):
        lanes[lane] = 0
        for byte in range(BYTES_USED):
            lanes[lane] |= (127 - edges[byte * LANES + lane]) << 8 * byte
    cdef ivec addends = (<ivec *>lanes)[0]

    cdef vec[BYTES_USED] sums
    cdef ivec[BYTES_USED] counts
    for byte in range(BYTES_USED):
        sums[byte] = splat(0)
        counts[byte] = addends & 0
    cdef const int32_t *rows = job.order + node.first
    cdef ivec flags, is_right
    cdef float residual
    cdef double of_all = 0
    for n in range(node.tally.count):
        prefetch_row(job.packed + rows[n + ROWS_AHEAD], 1)
        flags = job.packed[rows[n]] + addends
        residual = job.residuals[rows[n]]
        of_all += residual
        for byte in range(BYTES_USED):
            is_right = (flags << <int>(24 - 8 * byte)) >> 31
            sums[byte] += keep_where(is_right, splat(residual))
            counts[byte] -= is_right
    node.tally.sum = of_all

    cdef vec[1] sum_by_lane
    cdef ivec[1] count_by_lane
    for byte in range(BYTES_USED):
        sum_by_lane[0] = sums[byte]
        count_by_lane[0] = counts[byte]
        for lane in range(LANES):
            rights[byte * LANES + lane].count = (<int32_t *>count_by_lane)[lane]
            rights[byte * LANES + lane].sum = (<float *>sum_by_lane)[lane]


cdef inline Tally without(Tally whole, Tally part) noexcept nogil:
    return Tally(whole.count - part.count, whole.sum - part.sum)


cdef inline double mean_of(const GrowJob *job, Tally tally) noexcept nogil:
    return tally.sum / (tally.count + job.penalty)


cdef inline double explained(const GrowJob *job, Tally tally) noexcept nogil:
    """How far the penalised squared error falls if these rows get their own value."""
    return tally.sum * mean_of(job, tally)


cdef inline void find_split(GrowJob *job, Node *node) noexcept nogil:
    """Draw an edge of each feature, and note the one that gains most."""
    cdef int32_t[TREE_FEATURES] edges
    cdef Tally[TREE_FEATURES] rights
    cdef Tally left
    cdef double gain
    cdef int64_t place
    for place in range(TREE_FEATURES):
        edges[place] = index_below(next_bits(&job.stream), job.n_edges[job.features[place]])
    tally_rights(job, node, edges, rights)
    for place in range(job.n_features):
        left = without(node.tally, rights[place])
        gain = explained(job, left) + explained(job, rights[place]) - explained(job, node.tally)
        if gain > node.gain and min(left.count, rights[place].count) >= job.smallest_leaf:
            node.gain = gain
            node.feature = job.features[place]
            node.edge = edges[place]
            node.right = rights[place]


cdef inline void add_leaf(GrowJob *job, int64_t first, Tally tally) noexcept nogil:
    job.nodes[job.n_nodes] = Node(
        first=first, tally=tally, left=job.n_nodes, gain=0, feature=0, edge=0, right=tally
    )
    job.n_nodes += 1


cdef inline void split(GrowJob *job, Node *node) noexcept nogil:
    """Give the node two children, each of which keeps its rows in their order."""
    cdef const uint8_t *bins = job.bins + node.feature * job.n_rows
    cdef int32_t *rows = job.order + node.first
    cdef int32_t *rights = job.spare
    cdef int32_t edge = node.edge
    cdef int64_t n_right = 0
    cdef int64_t n
    cdef int32_t row
    for n in range(node.tally.count):
        # Written to both sides and kept on one, which needs no branch.
        row = rows[n]
        rows[n - n_right] = row
        rights[n_right] = row
        n_right += bins[row] > edge
    cdef Tally left = without(node.tally, node.right)
    memcpy(rows + left.count, rights, n_right * sizeof(int32_t))
    node.gain = 0
    node.left = job.n_nodes
    add_leaf(job, node.first, left)
    add_leaf(job, node.first + left.count, node.right)


cdef inline void subtract_leaves(GrowJob *job) noexcept nogil:
    cdef const Node *node
    cdef float value
    cdef int64_t number, n
    for number in range(job.n_nodes):
        node = &job.nodes[number]
        if node.left == number:
            value = job.rate * mean_of(job, node.tally)
            for n in range(node.first, node.first + node.tally.count):
                job.residuals[job.order[n]] -= value


cdef inline double grow_body "run_grow_body"(void *task) noexcept nogil:
    cdef GrowJob *job = <GrowJob *>task
    cdef int64_t n_examined = 0
    cdef int64_t n
    cdef Node *best
    pack_rows(job)
    for n in range(job.n_rows):
        job.order[n] = n
    job.n_nodes = 0
    add_leaf(job, 0, Tally(job.n_rows, 0))
    while job.n_nodes < 2 * job.most_leaves - 1:
        for n in range(n_examined, job.n_nodes):
            find_split(job, &job.nodes[n])
        n_examined = job.n_nodes
        best = &job.nodes[0]
        for n in range(job.n_nodes):
            if job.nodes[n].gain > best.gain:
                best = &job.nodes[n]
        if not best.gain > 0:
            break
        split(job, best)
    subtract_leaves(job)
    return 0


cdef class Booster:
    """Grows one tree after another, each on what the earlier ones leave of the targets."""

    cdef GrowJob job
    cdef Py_ssize_t n_features
    cdef object borrowed  # keeps alive all that the pointers point into

    def __cinit__(
        self,
        const uint8_t[:, ::1] bins not None,
        const int32_t[::1] n_edges not None,
        const float[::1] targets not None,
        *,
        int64_t most_leaves,
        int64_t smallest_leaf,
        double penalty,
        double rate,
        uint64_t seed,
    ):
        n_rows = len(targets)
        self.n_features = len(n_edges)
        require(np.shape(bins) == (self.n_features, n_rows), "each row needs its bins")
        require(0 < n_rows < 2**31, "the number of rows")
        require_indexes(bins, BINS, "bins")
        require_indexes(n_edges, BINS, "the numbers of edges")
        require(1 < most_leaves <= (MOST_NODES + 1) // 2, "the number of leaves")
        require(smallest_leaf > 0 and penalty >= 0, "the leaves' limits")
        cdef float[::1] residuals = np.array(targets)
        cdef int32_t[:, ::1] packed = np.empty((n_rows, LANES), np.int32)
        cdef int32_t[:, ::1] orders = np.zeros((2, n_rows + ROWS_AHEAD), np.int32)
        self.borrowed = bins, n_edges, residuals, packed, orders
        self.job.bins = &bins[0, 0]
        self.job.n_edges = &n_edges[0]
        self.job.n_rows = n_rows
        self.job.most_leaves = most_leaves
        self.job.smallest_leaf = smallest_leaf
        self.job.penalty = penalty
        self.job.rate = rate
        self.job.stream = open_stream(seed, 0)
        self.job.residuals = &residuals[0]
        self.job.packed = <ivec *>&packed[0, 0]
        self.job.order = &orders[0, 0]
        self.job.spare = &orders[1, 0]

    def grow(self, const int32_t[::1] features not None):
        """Grow a tree on these features. Return its nodes' features, edges, lefts and values."""
        require(0 < len(features) <= TREE_FEATURES, "the tree's number of features")
        require_indexes(features, self.n_features, "features")
        cdef Py_ssize_t place
        self.job.n_features = features.shape[0]
        for place in range(TREE_FEATURES):
            self.job.features[place] = features[min(place, features.shape[0] - 1)]
        with nogil:
            run_grow(&self.job, use_avx2())
        cdef int32_t[:, ::1] splits = np.empty((3, self.job.n_nodes), np.int32)
        cdef double[::1] values = np.empty(self.job.n_nodes)
        cdef Py_ssize_t n
        for n in range(self.job.n_nodes):
            splits[0, n] = self.job.nodes[n].feature
            splits[1, n] = self.job.nodes[n].edge
            splits[2, n] = self.job.nodes[n].left
            values[n] = self.job.rate * mean_of(&self.job, self.job.nodes[n].tally)
        return *np.asarray(splits), np.asarray(values)
