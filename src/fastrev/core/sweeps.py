"""Runs a user's Numba function over the blocks of the training rows, for `Training.sweep`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrev._kernels.common.blocks import sweep_diagonals
from fastrev._kernels.common.grid import Grid
from fastrev._utils.arrays import Float32s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core import numba_support


class Block(NamedTuple):
    """The training rows of one group of users for one group of items, in a random order.

    The arrays are contiguous and read-only, and are the same in every sweep of a fit.

    Attributes
    ----------
    users, items : ndarray of int32
        Each row's user and item, as rows of the model's tables.
    ratings : ndarray of float32
        The standardised ratings.
    rows : ndarray of int32
        Each row's position in `training.reviews`, at which its time or its text can be looked up.
    """

    users: Int32s
    items: Int32s
    ratings: Float32s
    rows: Int32s


class Sweeper:
    """One fit's blocks, and the random stream that orders and seeds each sweep over them."""

    def __init__(
        self,
        ids: tuple[Int32s, Int32s],
        sizes: tuple[int, int],
        ratings: Float32s,
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng
        # A grid only moves its values about, so they can be the bits of the rows' positions.
        positions = np.arange(len(ratings), dtype=np.int32).view(np.float32)
        grid = Grid(*ids, positions, *sizes, int(rng.integers(numba_support.N_SEEDS)))
        self._n_groups = grid.n_groups
        self._blocks = {}
        for groups in np.ndindex(grid.n_groups, grid.n_groups):
            users, items, values = grid.block(*groups)
            rows = values.view(np.int32)
            block = Block(users, items, ratings[rows], rows)
            for column in block:
                column.flags.writeable = False
            self._blocks[groups] = block

    def sweep(
        self, kernel: Callable[..., Any], arguments: tuple[Any, ...], team: ThreadPool
    ) -> list[Any]:
        """Call `kernel(block, *arguments)` on each block that has rows, and return the results."""
        if numba_support.is_switched_off():
            team = ThreadPool(1)  # uncompiled, all threads would share one `np.random`
        else:
            numba_support.check_kernel(kernel, arguments)
        swap_seeds = numba_support.seed_swapper()
        n = self._n_groups
        shifts = self._rng.permutation(n).tolist()
        seeds = self._rng.integers(numba_support.N_SEEDS, size=(n, n, 2)).tolist()

        def visit(user_group: int, item_group: int) -> list[Any]:
            block = self._blocks[user_group, item_group]
            if not len(block.rows):
                return []
            swap_seeds(*seeds[user_group][item_group])
            return [kernel(block, *arguments)]

        # This thread runs blocks too. Its later draws must not depend on which, or on our seed.
        callers_seeds = swap_seeds(0, 0)
        try:
            visits = sweep_diagonals(visit, n, shifts, team)
        finally:
            swap_seeds(*callers_seeds)
        return [result for results in visits for result in results]
