"""A sweep over `ReviewBlocks` in which no Python runs."""

from fastrev._kernels.common.arrays import require, require_indexes


cdef class BlockJob(Job):
    """Visits every block, in the order of `sweep_diagonals`. Its tasks are one diagonal's."""

    cdef set_blocks(self, blocks, Py_ssize_t n_reviews, Crew crew):
        require(len(blocks.starts) == blocks.n_groups**2 + 1, "the blocks are not square")
        require_indexes(blocks.starts, len(blocks.rows) + 1, "starts")
        require_indexes(blocks.rows, n_reviews, "reviews")
        self.crew = crew
        self.rows = blocks.rows
        self.starts = blocks.starts
        self.n_tasks = blocks.n_groups

    cdef sweep(self):
        for shift in range(self.n_tasks):
            self.shift = shift
            self.crew.run(self)

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t block = task * self.n_tasks + (task + self.shift) % self.n_tasks
        cdef int64_t start = self.starts[block]
        self.visit(task, &self.rows[start], self.starts[block + 1] - start)

    cdef void visit(
        self, Py_ssize_t user_group, const int64_t *rows, int64_t n_rows
    ) noexcept nogil:
        pass
