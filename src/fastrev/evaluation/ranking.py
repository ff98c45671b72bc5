"""Sachdeva & McAuley's hit rate."""

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s

LOWER_RATED = 5


def hit_rate(
    users: Int32s, ratings: Float64s, scores: Float64s, top: float, seed: int
) -> tuple[float, int]:
    """How often a user's top-rated row outscores five of their others, and how many users count.

    The draws depend on the seed alone, so models share them. A tie splits the hit evenly.
    """
    lower = ratings < top
    order = np.lexsort((np.random.default_rng([seed, 3]).random(len(users)), lower, users))
    n_top, n_lower = np.bincount(users, ~lower).astype(int), np.bincount(users, lower).astype(int)
    able = (n_top > 0) & (n_lower >= LOWER_RATED)
    if not able.any():
        return 0.0, 0
    first = (np.cumsum(n_top + n_lower) - n_top - n_lower)[able, None]
    own, rivals = (
        scores[order[first]],
        scores[order[first + n_top[able, None] + np.arange(LOWER_RATED)]],
    )
    hits = (own >= rivals).all(axis=1) / (1 + (own == rivals).sum(axis=1))
    return float(hits.mean()), len(hits)
