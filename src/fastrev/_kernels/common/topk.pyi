"""Each user's highest-scoring items, leaving out those that the user has seen."""

from typing import Any

from fastrev._utils.arrays import Float32s, Int32s

def top_k(scores: Float32s, seen: Any, n: int) -> Int32s:
    """For each user, the `n` unseen items with the highest scores.

    Of two items with equal scores, the one with the lower index is preferred. An item whose
    score is minus infinity or NaN is never chosen.

    Parameters
    ----------
    scores : ndarray of shape (n_users, n_items)
    seen : CSR matrix of shape (n_users, n_items)
        Its stored entries are the items to leave out.
    n : int
        At least 1.

    Returns
    -------
    ndarray of shape (n_users, n)
        Item indexes, in no order. Where a user has too few items, the other places hold -1.
    """

class PackedItems:
    """A copy of the item vectors, laid out for their products with many users.

    Parameters
    ----------
    items : ndarray of shape (n_items, n_factors)
    """

    def __init__(self, items: Float32s) -> None: ...
    def top_k(self, users: Float32s, seen: Any, n: int) -> Int32s:
        """The same as `top_k(users @ items.T, seen, n)`, without storing the scores.

        `users` has shape (n_users, n_factors).
        """
