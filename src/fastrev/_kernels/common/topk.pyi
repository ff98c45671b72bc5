"""Each user's highest-scoring items, leaving out those that the user has seen."""

from typing import Any

from fastrev._utils.arrays import Float32s, Float64s, Int32s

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

class SeenItems:
    """The items to leave out for each user, checked once so that many calls can use them.

    Parameters
    ----------
    matrix : CSR matrix with a row for each user and a column for each item
    """

    def __init__(self, matrix: Any) -> None: ...

class PackedItems:
    """A copy of some items' vectors, laid out for their products with users.

    Parameters
    ----------
    factors : ndarray of shape (n_items, n_factors)
    items : ndarray of shape (n_packed,)
        The rows of `factors` to choose from. Of two with equal scores, the earlier is preferred.
    biases : ndarray of shape (n_items,) or None
        Added to each item's products.
    """

    def __init__(
        self, factors: Float32s, items: Int32s, biases: Float32s | None = None
    ) -> None: ...
    def top_k(
        self,
        factors: Float32s,
        rows: Int32s,
        n: int,
        seen: SeenItems | None,
        excluded: Int32s,
        similar: bool = False,
    ) -> tuple[Int32s, Float64s]:
        """For each user, the `n` items with the highest scores, without storing every score.

        Parameters
        ----------
        factors : ndarray of shape (n_users, n_factors)
        rows : ndarray of shape (n_asked,)
            The users to make lists for. At -1 the factors are zero, and nothing has been seen.
        n : int
            At least 1.
        seen : SeenItems or None
            The items to leave out for each user.
        excluded : ndarray of shape (n_excluded,)
            The items to leave out for all, in rising order.
        similar : bool
            Whether the users are the items themselves. None then lists itself, or an item whose
            score is not above zero.

        Returns
        -------
        items, scores : ndarray of shape (n_asked, n)
            In no order. Where a user has too few items, the other places hold the item -1.
        """

def sorted_lists(items: Int32s, scores: Float64s, ranks: Int32s, n: int) -> tuple[Int32s, Float64s]:
    """The first `n` entries of each list, by falling score and then by rising rank.

    Parameters
    ----------
    items, scores : ndarray of shape (n_lists, length)
        An entry whose item is -1 or whose score is NaN is dropped.
    ranks : ndarray of shape (n_items,)
        Each item's rank. An item past its end is its own rank.
    n : int

    Returns
    -------
    items, scores : ndarray of shape (n_lists, n)
        A list that is too short ends in items of -1 and scores of NaN.
    """
