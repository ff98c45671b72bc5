"""Updates the biases, which are cheap enough to be solved again from every rating."""

import numpy as np

from fastrev._kernels.common.pairs import count_ids, residual_sums
from fastrev._utils.arrays import Float64s, Int64s
from fastrev.core.fitted import Fitted
from fastrev.core.training import ITEMS, SIDES, USERS, other_side
from fastrev.core.update import UpdateData
from fastrev.models.factorization.factors import Factors

# The biases count as solved once a sweep moves none by this many deviations.
_TOLERANCE = 0.02
_MOST_SWEEPS = 30
_PAIRS_PER_TASK = 1 << 16


def update_biases(weights: Factors, new: UpdateData, counts: list[Int64s]) -> None:
    """Solve the ridge regression of `Bias` on what the factors leave, from the present biases.

    `counts` are each id's number of ratings. The weights are changed in place.
    """
    ids = new.learned.ids
    residuals = _residuals(weights, new)
    penalties = [weights.penalties[side].bias for side in SIDES]
    shrinkages = [penalties[side] * weights.biases(side).astype(np.float64) for side in SIDES]
    precisions = [np.maximum(counts[side] + penalties[side], 1) for side in SIDES]
    steps = [np.zeros(size) for size in new.sizes]
    for _ in range(_MOST_SWEEPS):
        users_steps_before = steps[USERS]
        for side in ITEMS, USERS:
            other = other_side(side)
            sums = residual_sums(ids[side], ids[other], residuals, steps[other], new.sizes[side])
            steps[side] = (sums - shrinkages[side]) / precisions[side]
        # The items were solved against the users, so they need no more if the users hardly moved.
        if np.abs(steps[USERS] - users_steps_before).max() < _TOLERANCE:
            break
    for side in SIDES:
        weights.biases(side)[:] += steps[side]


def _residuals(weights: Factors, new: UpdateData) -> Float64s:
    """Each standardised rating less its present score."""
    (users, items), ratings = new.learned
    residuals = np.empty(len(ratings))

    def fill_from(start: int) -> None:
        part = slice(start, start + _PAIRS_PER_TASK)
        scores = weights.score(users[part], items[part])
        np.subtract(new.scale.standardise(ratings[part]), scores, out=residuals[part])

    new.team.map(fill_from, range(0, len(ratings), _PAIRS_PER_TASK))
    return residuals


def implied_ratings(fitted: Fitted, weights: Factors) -> Float64s:
    """Ratings for which the present biases are the best, to stand in for those that were not saved.

    A bias b is the best if its id's residuals add up to penalty * b. So each rating is its pair's
    prediction plus a residual a_user + a_item, with the a that give those sums.
    """
    ids = fitted.rated
    counts = [np.maximum(count_ids(ids[side], fitted.sizes[side]), 1) for side in SIDES]
    shares = [np.zeros(size) for size in fitted.sizes]
    zeros = np.zeros(fitted.n_ratings)
    for _ in range(_MOST_SWEEPS if weights.has_biases else 0):
        for side in SIDES:
            other = other_side(side)
            wanted = weights.penalties[side].bias * weights.biases(side)
            rest = residual_sums(ids[side], ids[other], zeros, shares[other], len(counts[side]))
            shares[side] = (wanted + rest) / counts[side]
    scores = weights.score(*ids) + shares[USERS][ids[USERS]] + shares[ITEMS][ids[ITEMS]]
    return fitted.scale.to_ratings(scores - scores.mean(), clip=False)
