"""Sachdeva & McAuley's hit rate, HR@1."""

from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s

# The number of a user's lower-rated rows that a top-rated one is ranked against.
_N_NEGATIVES = 5
# Keeps these draws apart from the others that are made from the split's seed.
_SAMPLING_STREAM = 3


class HitRate(NamedTuple):
    """The share of users with a hit, and the number of users that could be tested."""

    rate: float
    n_users: int


def hit_rate(
    users: Int32s, ratings: Float64s, scores: Float64s, top_rating: float, seed: int
) -> HitRate:
    """How often one of a user's top-rated rows scores above five of their lower-rated ones.

    A user who lacks such rows does not count. A tie for first place splits the hit evenly.

    Parameters
    ----------
    users : ndarray of shape (n_rows,)
        Each row's user, as a number from 0.
    ratings : ndarray of shape (n_rows,)
        The true ratings.
    scores : ndarray of shape (n_rows,)
        The predictions.
    top_rating : float
        The highest rating of the scale.
    seed : int
        Seeds the choice of each user's six rows. The scores play no part, so models share them.
    """
    is_lower = ratings < top_rating
    # Each user's rows lie together: the top-rated and then the lower, each in a random order.
    rng = np.random.default_rng([seed, _SAMPLING_STREAM])
    order = np.lexsort((rng.random(len(users)), is_lower, users))

    n_top = np.bincount(users, weights=~is_lower).astype(int)
    n_lower = np.bincount(users, weights=is_lower).astype(int)
    is_tested = (n_top > 0) & (n_lower >= _N_NEGATIVES)
    if not is_tested.any():
        return HitRate(rate=0.0, n_users=0)

    # Positions in `order`, of shape (n_tested, 1).
    n_rows = n_top + n_lower
    first_top = (np.cumsum(n_rows) - n_rows)[is_tested, None]
    first_lower = first_top + n_top[is_tested, None]

    positive = scores[order[first_top]]
    negatives = scores[order[first_lower + np.arange(_N_NEGATIVES)]]
    is_first = (positive >= negatives).all(axis=1)
    n_ties = (positive == negatives).sum(axis=1)
    hits = is_first / (1 + n_ties)
    return HitRate(rate=float(hits.mean()), n_users=len(hits))
