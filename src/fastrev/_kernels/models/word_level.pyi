"""Predicts each word from its context and its review, by negative sampling.

`width` is the number of factors, padded to whole vectors. `word_level.pyx` has the equations.
"""

from fastrev._kernels.models.negatives import AliasTable
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int64s

def word_pass(
    spans: Spans,
    order: Int64s,
    reviews: Float32s | None,
    inputs: Float32s,
    outputs: Float32s,
    noise: AliasTable,
    keep_chances: Float32s | None,
    window: int,
    negatives: int,
    rate: float,
    seed: int,
    *,
    share_negatives: bool = False,
    hold_reviews: bool = False,
    context_gain: float = 1,
) -> int:
    """Train some reviews to predict each of their words from its context (Eq. 6, 7 and 9).

    Parameters
    ----------
    spans : Spans
        The texts of all n_reviews reviews, in a vocabulary of n_words.
    order : ndarray of shape (n_visits,)
        The reviews to train on.
    reviews : ndarray of shape (n_reviews, width), written, or None
        w_d. Only the rows in `order` are touched. None leaves w_d out, as word2vec's CBOW does.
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
    share_negatives : bool
        Whether eight reviews are read side by side, a word of each at a time, and those words
        share their negatives. Otherwise the reviews are read in turn, as in the paper.
    hold_reviews : bool
        Whether w_d stays still during its review, and is then replaced by the sum of its steps.
    context_gain : float
        Multiplies the steps on e.

    Returns
    -------
    int
        The number of words that were trained on.
    """

def merge(
    merged: Float32s,
    copies: Float32s,
    visits: Float32s,
    progress_per_visit: float,
    first: int,
    stop: int,
) -> None:
    """Add the shards' weighted changes to some rows of a table, and reset their copies to it.

    With x = progress_per_visit * visits, a shard closes about 1 - exp(-x) of the gap between a row
    and its optimum. One serial run through all n shards would close 1 - exp(-n x). So the sum of
    the shards' changes has the weight

        (1 - exp(-n x)) / (n (1 - exp(-x)))

    For a rare word this is 1, and the changes add up. For a word that each shard settles alone it
    is 1 / n, and they are averaged, where their sum would overshoot.

    Parameters
    ----------
    merged : ndarray of shape (n_rows, width), written
        The table from which each shard started.
    copies : ndarray of shape (n_shards, n_rows, width), written
        What each shard has made of it.
    visits : ndarray of shape (n_rows,)
        The expected number of steps that a shard has taken on each row.
    progress_per_visit : float
        About how much of the gap one step closes.
    first, stop : int
        The rows from `first` up to `stop` are merged.
    """
