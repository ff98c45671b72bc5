"""Sweeps over blocks of reviews, for kernels that update a user and an item from each review."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from fastrev._utils.arrays import Int32s
from fastrev._utils.threads import ThreadPool

Result = TypeVar("Result")
_MOST_GROUPS = 16  # so that a block's number fits in a byte
_SMALLEST_BLOCK = 400  # reviews, on average


def sweep_diagonals(
    visit: Callable[[int, int], Result], n_groups: int, shifts: Iterable[int], team: ThreadPool
) -> list[Result]:
    """Call `visit(user_group, item_group)` on a square grid, one diagonal after another.

    In a diagonal, each item group lies `shift` after its user group. Its blocks share no user and
    no item, so they run at once. The results come in an order that the threads do not change.
    """
    results = []
    for shift in shifts:
        diagonal = [(group, (group + shift) % n_groups) for group in range(n_groups)]
        results += team.map(lambda groups: visit(*groups), diagonal)
    return results


def _choose_n_groups(n_reviews: int) -> int:
    """The largest power of two, up to the limit, that leaves the blocks large enough."""
    most = np.clip(np.sqrt(n_reviews / _SMALLEST_BLOCK), 1, _MOST_GROUPS)
    return int(2 ** int(np.log2(most)))


class ReviewBlocks:
    """Like `Grid`, but a block holds the row numbers of its reviews, in a random order.

    The group of a user or an item is its id modulo `n_groups`. The blocks depend on the data
    alone, never on the number of threads.

    Parameters
    ----------
    ids : pair of ndarray of shape (n_reviews,)
        Each review's user and item.
    rng : numpy.random.Generator

    Attributes
    ----------
    n_groups : int
    rows : ndarray of shape (n_reviews,)
        The reviews, block after block. A `BlockJob` visits them.
    starts : ndarray of shape (n_groups^2 + 1,)
        Where each block starts in `rows`.
    """

    def __init__(self, ids: tuple[Int32s, Int32s], rng: np.random.Generator) -> None:
        users, items = ids
        shuffled = rng.permutation(len(users))
        n = _choose_n_groups(len(shuffled))
        self.n_groups = n
        # The block of user group g and item group h has the number g * n + h.
        blocks = ((users[shuffled] % n) * n + items[shuffled] % n).astype(np.uint8)
        self.starts = np.r_[0, np.cumsum(np.bincount(blocks, minlength=n * n))]
        self.rows = shuffled[np.argsort(blocks, kind="stable")]
