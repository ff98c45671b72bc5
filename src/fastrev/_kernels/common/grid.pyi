"""Ratings cut into a square grid of blocks, by user group and item group."""

from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

class Grid:
    """A copy of the ratings, in blocks that threads can work on at once.

    The users are cut into `n_groups` ranges that hold about equally many ratings, and so are the
    items. A block holds the ratings of one user group for one item group, in a random order.
    Blocks in different rows and columns of the grid share no user and no item. The grid depends
    on the data alone, never on the number of threads.

    Parameters
    ----------
    users, items, values : ndarray of shape (n_ratings,)
        There is at least one rating.
    n_users, n_items : int
    seed : int
        Decides the order within the blocks.
    team : ThreadPool, optional
        The threads that build it.
    """

    n_ratings: int
    n_groups: int
    """The number of groups on each side, a power of two."""
    sizes: tuple[int, int]
    """The numbers of users and of items."""
    counts: tuple[Int64s, Int64s]
    """The number of ratings of each user, of shape (n_users,), and of each item."""
    groups: tuple[list[tuple[int, int]], list[tuple[int, int]]]
    """For each side, the (start, stop) of each group's ids."""

    def __init__(
        self,
        users: Int32s,
        items: Int32s,
        values: Float32s,
        n_users: int,
        n_items: int,
        seed: int,
        team: ThreadPool | None = None,
    ) -> None: ...
    def block(self, user_group: int, item_group: int) -> tuple[Int32s, Int32s, Float32s]:
        """Copies of one block's users, items and values, in the order that kernels visit them."""

    def partner_sums(self, side: int, group: int, values: Float64s, out: Float64s) -> None:
        """For each id of one group, add up a value of the other id of each of its ratings.

        On the users' side, each rating (u, i) of the group does `out[u] += values[i]`.

        Parameters
        ----------
        side, group : int
        values : ndarray of shape (sizes[1 - side],)
        out : ndarray of shape (sizes[side],)
            Written: the group's entries are added to.
        """

    def residual_sums(self, side: int, group: int, biases: Float64s, out: Float64s) -> None:
        """For each id of one group, add up the residuals of its ratings, and their squares.

        On the users' side, each rating (u, i, r) of the group does `out[u] += (e, e^2)`, where
        `e = r - biases[i]`.

        Parameters
        ----------
        side, group : int
        biases : ndarray of shape (sizes[1 - side],)
        out : ndarray of shape (sizes[side], 2)
            Written: the group's rows are added to.
        """
