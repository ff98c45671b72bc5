"""Ranker's two stages for one user at a time: the shortlist, its features and their scores.

shortlist.h and rerank.h define the features.
"""

from typing import Literal, overload

from fastrev._kernels.models.tables import Links, Vectors
from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s

ABSENT_OFFSET: int
"""The offset of a place in a sampled list that holds no item."""
N_PLACES: int
"""The most items in a shortlist: 128, and 32 more for items that were folded in."""
N_FEATURES: int
N_HIDDEN: int
NETWORK_SIZE: int
"""The floats in the struct `Network` of rerank.h."""

class Scorer:
    """Checked tables, from which any number of threads may shortlist and score at once.

    Parameters
    ----------
    histories, neighbours, keywords : Links
        As in `linking`, for every user and item.
    postings : Links
        From words to items, with the word's weight in the item's keywords.
    spectral, periods, item_texts, audiences : Vectors
        A row for each item, or no rows.
    user_texts : Vectors
        A row for each user, or no rows.
    item_facts : ndarray of shape (n_items, 10)
        Features that depend on the item alone.
    degrees : ndarray of shape (n_items,)
        Each item's number of rows.
    priors : ndarray of shape (n_items,)
        What popularity adds to an item's score in the first stage.
    by_prior : ndarray of shape (n_ranked,)
        The first n_ranked items by falling prior. The later items were folded in.
    signal_weights : ndarray of shape (16,)
        The weight of each of the links' signals in the first stage.
    network : ndarray of shape (NETWORK_SIZE,) or None
        Without it, only features can be asked for.
    future_weight : float
        The share of the network's second head, for a user whose latest row is the latest of all.
    """

    def __init__(
        self,
        *,
        histories: Links,
        neighbours: Links,
        keywords: Links,
        postings: Links,
        spectral: Vectors,
        periods: Vectors,
        item_texts: Vectors,
        audiences: Vectors,
        user_texts: Vectors,
        item_facts: Float32s,
        degrees: Float32s,
        priors: Float32s,
        by_prior: Int32s,
        signal_weights: Float32s,
        network: Float32s | None,
        future_weight: float,
    ) -> None: ...
    @overload
    def shortlists(self, users: Int32s) -> tuple[Int32s, Float64s]: ...
    @overload
    def shortlists(self, users: Int32s, *, with_features: Literal[True]) -> tuple[Int32s, Float32s]:
        """Each user's shortlist in no order, with its scores or else its features.

        Returns
        -------
        items : ndarray of shape (n_asked, N_PLACES)
            A list ends in -1 if it is shorter.
        scores : ndarray of shape (n_asked, N_PLACES)
            They are minus infinity at -1. Features have a last axis of N_FEATURES, and are 0 there.
        """

    def sample_lists(
        self,
        users: Int32s,
        answers: Links,
        draws: Float64s,
        features: Float32s,
        gains: Float32s,
        offsets: Float32s,
    ) -> int:
        """Write a sample of each shortlist that holds an answer, and return how many do.

        A sample has the answers first, and then other items, of which the first stage's best are
        the likeliest. The lists are written from the top of the last three arrays.

        Parameters
        ----------
        users : ndarray of shape (n_asked,)
        answers : Links
            From every user to their hidden items, each with its gain, which is above zero.
        draws : ndarray of shape (n_asked, N_PLACES)
            Uniform numbers below 1. List n is sampled by row n.
        features : ndarray of shape (n_asked, length, N_FEATURES)
        gains : ndarray of shape (n_asked, length)
            They are zero but for the answers.
        offsets : ndarray of shape (n_asked, length)
            The logarithm of how many items of the shortlist each one stands for.
        """

    def score_pairs(
        self, users: Int32s, items: Int32s, features: Float32s | None = None
    ) -> tuple[Float64s, Bools]:
        """The score of each pair, and whether the item is shortlisted or is the user's own.

        Each run of one user costs a shortlist, so sort the pairs by user. `features` has shape
        (n_pairs, N_FEATURES), and is written.
        """

    def score_features(self, user: int, features: Float32s) -> Float64s:
        """The scores for the user of items with these features, of shape (n, N_FEATURES)."""
