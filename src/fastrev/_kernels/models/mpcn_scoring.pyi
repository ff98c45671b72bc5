"""MPCN's predictions. `words` has a vector for each token. No result depends on the other pairs."""

from fastrev._kernels.models.mpcn_layers import Weights
from fastrev._kernels.models.mpcn_text import PairReviews
from fastrev._utils.arrays import Float32s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

def gate_reviews(
    weights: Weights,
    words: Float32s,
    tokens: Int32s,
    starts: Int64s,
    ends: Int64s,
    team: ThreadPool,
) -> Float32s:
    """y, of shape (n, n_factors), for the reviews tokens[starts[r] : ends[r]]."""

class Owners:
    """The users of some pairs, or their items, with the reviews of each distinct one.

    Parameters
    ----------
    places : ndarray of shape (n_pairs,)
        Each pair's row of `slots`.
    slots : ndarray of shape (n_distinct, n_slots)
        Each distinct id's reviews, filled up with -1.
    gated : ndarray of shape (n_reviews, n_factors)
        y for every review of this side.
    """

    def __init__(self, places: Int64s, slots: Int64s, gated: Float32s) -> None: ...

def choose_reviews(weights: Weights, users: Owners, items: Owners, team: ThreadPool) -> Int64s:
    """The review that each pointer picks, by (side, pair, pointer), or -1 if there is none."""

def score_chosen(
    weights: Weights,
    words: Float32s,
    users: Owners,
    items: Owners,
    chosen: PairReviews,
    team: ThreadPool,
) -> Float32s:
    """The scores of pairs, where `chosen` has a slot for each pointer's review."""
