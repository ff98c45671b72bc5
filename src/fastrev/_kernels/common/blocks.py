"""Reviews cut into blocks, for kernels that update a user and an item from each review's text."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastrev._utils.arrays import Int32s, Int64s
from fastrev._utils.threads import ThreadPool

Result = TypeVar("Result")
_MOST_GROUPS = 16
_SMALLEST_BLOCK = 400


class ReviewBlocks:
    """Like Grid, but a block holds row numbers. It depends on the data alone, not on threads."""

    def __init__(self, ids: tuple[Int32s, Int32s], rng: np.random.Generator) -> None:
        order = rng.permutation(len(ids[0]))
        roomy = np.clip(np.sqrt(len(order) / _SMALLEST_BLOCK), 1, _MOST_GROUPS)
        self.n_groups = n = int(2 ** int(np.log2(roomy)))
        blocks = (ids[0][order] % n * n + ids[1][order] % n).astype(np.uint8)
        cuts = np.cumsum(np.bincount(blocks, minlength=n * n))[:-1]
        self._rows = np.split(order[np.argsort(blocks, kind="stable")], cuts)

    def sweep(self, visit: Callable[[int, Int64s], Result], team: ThreadPool) -> list[Result]:
        """Call visit(group, rows) on every block. Concurrent calls share no user, item or group."""
        n, results = self.n_groups, []
        for shift in range(n):
            tasks = [(group, self._rows[group * n + (group + shift) % n]) for group in range(n)]
            results += team.map(lambda task: visit(*task), tasks)
        return results
