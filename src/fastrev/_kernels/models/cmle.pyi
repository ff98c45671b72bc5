"""CMLE's word level and projection level, both trained by negative sampling.

`width` is the number of factors, padded to whole vectors. `cmle.h` has the equations.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Bools, Float32s, Int32s, Int64s

class AliasTable:
    """Draws an index in proportion to its weight with one look-up, by Walker's method.

    Parameters
    ----------
    weights : array of shape (n,)
        None is negative, and some are above zero.
    offsets : ndarray of shape (n,) or None
        What the kernels subtract from each index's logit, for noise-contrastive estimation.

    Attributes
    ----------
    buckets : ndarray of shape (n, 2)
        A threshold and an alias for each index. A draw picks a bucket uniformly. It gives that
        bucket's index if 32 random bits are below the threshold, and otherwise the alias.
    """

    buckets: NDArray[np.uint32]
    def __init__(self, weights: ArrayLike, offsets: Float32s | None = None) -> None: ...

def word_pass(
    spans: Spans,
    order: Int64s,
    reviews: Float32s,
    inputs: Float32s,
    outputs: Float32s,
    noise: AliasTable,
    keep_chances: Float32s | None,
    window: int,
    negatives: int,
    rate: float,
    seed: int,
    hold_reviews: bool = False,
) -> int:
    """Train some reviews to predict each of their words from its context (Eq. 6, 7 and 9).

    Parameters
    ----------
    spans : Spans
        The texts of all n_reviews reviews, in a vocabulary of n_words.
    order : ndarray of shape (n_visits,)
        The reviews to train on.
    reviews : ndarray of shape (n_reviews, width), written
        w_d. Only the rows in `order` are touched.
    inputs, outputs : ndarray of shape (n_words, width), written
        e and e_hat.
    noise : AliasTable
        Draws the negative words.
    keep_chances : ndarray of shape (n_words,) or None
        Each word's chance to survive subsampling. None keeps them all.
    window : int
        c, from 1 to 64.
    negatives : int
        The number of negatives for each word, from 1 to 63.
    rate : float
        The learning rate.
    seed : int
        With a review's number, it decides that review's random draws.
    hold_reviews : bool
        Whether w_d stays still during its review, and is then replaced by the sum of its steps.

    Returns
    -------
    int
        The number of words that were trained on.
    """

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

def merge(merged: Float32s, copies: Float32s, weights: Float32s, first: int, stop: int) -> None:
    """Add the shards' weighted changes to some rows of a table, and reset their copies to it.

    Parameters
    ----------
    merged : ndarray of shape (n_rows, width), written
        The table from which each shard started.
    copies : ndarray of shape (n_shards, n_rows, width), written
        What each shard has made of it.
    weights : ndarray of shape (n_rows,)
        Multiplies the sum of the shards' changes to each row.
    first, stop : int
        The rows from `first` up to `stop` are merged.
    """
