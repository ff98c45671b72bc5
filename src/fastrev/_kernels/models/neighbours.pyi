"""Item neighbours by adjusted cosine, one target item at a time. No similarity is ever stored."""

from collections.abc import Sequence

from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool

class Neighbours:
    """The ratings, listed by user and by item, from which neighbours are found on demand.

    Let c be a rating minus its user's mean. With sums over the n users who rated both i and j,

        similarity(i, j) = sum(c_i * c_j) / sqrt(sum(c_i^2) * sum(c_j^2)) * n / (n + shrinkage)

    The neighbours of a pair (u, i) are the `k` other items that u rated with the highest positive
    similarity to i. Of two equally similar items, the one with the lower index is preferred.

    Parameters
    ----------
    users, items, ratings : ndarray of shape (n_ratings,)
    user_means : ndarray of shape (n_users,)
    n_items : int
    k : int
    shrinkage : float
    team : ThreadPool
    """

    def __init__(
        self,
        users: Int32s,
        items: Int32s,
        ratings: Float32s,
        user_means: Float64s,
        n_items: int,
        k: int,
        shrinkage: float,
        team: ThreadPool,
    ) -> None: ...
    def averages(
        self, users: Int32s, items: Int32s, sizes: Sequence[int], team: ThreadPool
    ) -> Float64s:
        """Each pair's `sum(similarity * rating) / sum(similarity)` over its neighbours.

        Parameters
        ----------
        users, items : ndarray of shape (n_pairs,)
        sizes : pair of int
            Only the first `sizes[USERS]` users count in similarities, and only the first
            `sizes[ITEMS]` items can be neighbours.
        team : ThreadPool

        Returns
        -------
        ndarray of shape (n_pairs,)
            NaN for a pair without neighbours.
        """

    def nearest(
        self, user: int, item: int, sizes: Sequence[int]
    ) -> tuple[Int32s, Float32s, Float32s]:
        """One pair's neighbours, strongest first. `sizes` is as in `averages`.

        Returns
        -------
        items, similarities, ratings : ndarray of shape (n_neighbours,)
            The ratings are the user's.
        """

    def similarities(self, item: int) -> Float64s:
        """The item's similarity to every item, of shape (n_items,); 0 where it is not positive."""
