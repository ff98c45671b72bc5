"""A sweep over `ReviewBlocks` in which no Python runs."""

from fastrev._kernels.common.crew import Job

class BlockJob(Job):
    """Visits every block, in the order of `sweep_diagonals`. Kernels subclass it."""
