"""CMLE's projection level, and the paper's steps on ratings.

`width` is the number of factors, padded to whole vectors. `cmle.pyx` has the equations.
"""

from fastrev._kernels.models.negatives import AliasTable
from fastrev._utils.arrays import Bools, Float32s, Int32s, Int64s

def projection_pass(
    order: Int64s,
    reviews: Float32s,
    ids: Int32s,
    table: Float32s,
    noise: AliasTable,
    negatives: int,
    rate: float,
    seed: int,
) -> None:
    """Train some reviews to predict their user, or else their item (Eq. 8 and 10).

    Parameters
    ----------
    order : ndarray of shape (n_visits,)
        The reviews to train on.
    reviews : ndarray of shape (n_reviews, width), written
        w_d.
    ids : ndarray of shape (n_reviews,)
        Each review's user or item.
    table : ndarray of shape (n_ids, width + LANES), written
        w_u or w_v. The last vector of a row belongs to the rating level, and is left alone.
    noise : AliasTable
        Draws the negative ids.
    negatives : int
        The number of negatives, from 1 to 63.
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
    order : ndarray of shape (n_visits,)
        The reviews to train on.
    ids : pair of ndarray of shape (n_reviews,)
        Each review's user and item.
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
        the steps of `projection_pass` on both sides at once, at alpha times the rate, and with no
        log(negatives) in their logits.

    Returns
    -------
    squared_error : float
        The sum of e^2.
    global_bias : float
        g after the pass.
    """
