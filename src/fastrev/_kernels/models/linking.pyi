"""Finds each item's neighbours and keywords, at a cost that is bounded for each item."""

from fastrev._kernels.models.tables import Links
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int32s

def neighbours(
    histories: Links,
    users: Int32s,
    rows_of_items: Links,
    items: Int32s,
    *,
    most: int,
    most_users: int,
    window: int,
    has_times: bool,
) -> Links:
    """For each of some items, the others that share the most users with it.

    A link from j to i has four sums over the users v who have both, each with n[v] rows:

        shared = sum 1
        walk   = sum 1 / sqrt(n[v])
        close  = sum (1 / (1 + days) + 100 / (100 + days)) / 2 / (rows apart in v's history)
        liked  = sum liking[v, j] * liking[v, i] / sqrt(n[v])

    The links with the highest `(walk + close) / (i's number of rows + 3) ** 0.25` are kept.

    Parameters
    ----------
    histories : Links
        From users to their items, earliest first, with the columns liking, age and day.
    users : ndarray of shape (n_rows,)
        The source of each link of `histories`.
    rows_of_items : Links
        From items to their positions in `histories`.
    items : ndarray of shape (n_chosen,)
        The sources of the result.
    most : int
        The most neighbours of one item.
    most_users : int
        An item with more users counts every k-th of them k times.
    window : int
        Two of a user's rows count only if they are at most this many rows apart.
    has_times : bool
        Without times, `close` is zero.
    """

def keywords(
    spans: Spans,
    texts_of_items: Links,
    earlier: Links,
    items: Int32s,
    n_texts: Float32s,
    shares: Float32s,
    *,
    most: int,
) -> Links:
    """For each of some items, the words that are in more of its reviews than chance would put.

    A word that is in c of the item's reviews, where e were expected, has the weight
    `sqrt((c - 0.7) * log(c / e))`. A link's columns are that weight, scaled so that an item's
    weights have the length 1, and c.

    Parameters
    ----------
    spans : Spans
        The reviews.
    texts_of_items : Links
        From items to their reviews in `spans`.
    earlier : Links
        Every item's keywords from earlier reviews, whose counts are added.
    items : ndarray of shape (n_chosen,)
        The sources of the result.
    n_texts : ndarray of shape (n_items,)
        Each item's number of reviews, with the earlier ones.
    shares : ndarray of shape (n_words,)
        The share of all reviews that has each word. A word with 0 is never chosen.
    most : int
        The most keywords of one item.
    """

def strongest(links: Links, most: int) -> Links:
    """Each source's `most` links with the highest values above zero. `links` has one column."""

def highest(scores: Float32s, most: int) -> Int32s:
    """The positions of the `most` highest scores that are above zero, in no order.

    `scores` has shape (n,). Of two equal scores, the earlier is preferred.
    """
