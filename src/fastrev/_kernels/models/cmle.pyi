"""CMLE's projection level, and the paper's steps on ratings.

`width` is the number of factors, padded to whole vectors. `cmle.pyx` has the equations.
"""

from fastrev._kernels.models.negatives import AliasTable
from fastrev._utils.arrays import Bools, Float32s, Int32s, Int64s

def projection_pass(
    order: Int64s,
    reviews: Float32s,
    ids: tuple[Int32s, Int32s],
    tables: tuple[Float32s, Float32s],
    noises: tuple[AliasTable, AliasTable],
    negatives: int,
    rate: float,
    seed: int,
) -> None:
    """Train some reviews to predict their user and their item (Eq. 8 and 10).

    Each pair holds the users' part, and then the items'.

    Parameters
    ----------
    order : ndarray of shape (n_visits,)
        The reviews to train on.
    reviews : ndarray of shape (n_reviews, width), written
        w_d.
    ids : pair of ndarray of shape (n_reviews,)
        Each review's user and item.
    tables : pair of ndarray of shape (n_ids, width + LANES), written
        w_u and w_v. The last vector of a row belongs to the rating level, and is left alone.
    noises : pair of AliasTable
        Draw the negative users and items.
    negatives : int
        The number of negatives on each side, from 1 to 63.
    rate : float
        The learning rate, times alpha.
    seed : int
        With a review's number, it decides that review's random draws.
    """

def instance_pass(
    order: Int64s,
    ratings: Float32s,
    ids: tuple[Int32s, Int32s],
    tables: tuple[Float32s, Float32s],
    *,
    global_bias: float,
    rates: tuple[float, float],
    l2: float,
    bias_l2: float,
    learns_biases: bool,
    learns_global_bias: bool,
    projection: tuple[Float32s, Bools, tuple[AliasTable, AliasTable], int, float, int] | None = ...,
) -> tuple[float, float]:
    """Train as the paper does: one review's projection and then its rating, a review at a time.

    With e = r - w_u . w_v - b_u - b_v - g, the step on a rating is

        w_u += rate * (e * w_v - l2 * w_u),  b_u += rate * (e - bias_l2 * b_u),  g += rate * e

    and likewise for the item, from the same old values.

    Parameters
    ----------
    order, ids
        As in `projection_pass`.
    ratings : ndarray of shape (n_reviews,)
    tables : pair of ndarray of shape (n_ids, width + LANES), written
        w_u and w_v. The last vector of a row starts with the bias.
    global_bias : float
        g before the pass.
    rates : pair of float
        The rate falls evenly from the first toward the second.
    l2, bias_l2 : float
    learns_biases, learns_global_bias : bool
        Whether b_u and b_v move, and whether g does.
    projection : tuple or None
        (reviews, has_text, noises, negatives, alpha, seed). Each review that has text first takes
        the step of `projection_pass` at alpha times the rate, with no log(negatives) in its logits.

    Returns
    -------
    squared_error : float
        The sum of e^2.
    global_bias : float
        g after the pass.
    """
