"""JMARS: predictions, the M-step's loss and gradient, and the Gibbs sweep.

With A aspects, `factor_width` is `padded(n_factors)` and `aspect_width` is `padded(A + 1)`. The
argument `parameters` is always these three arrays, whose padding is zero:

- the users' rows, of shape (n_users, factor_width + aspect_width). Each holds the padded factors
  p, and then the A aspect logits t and the bias b;
- the items' rows, likewise, with the factors q;
- the scale offsets m, of shape (A, factor_width). 1 + m_a is the diagonal of the matrix M_a.

They give a pair

    theta = softmax(t_u + t_i)
    r_a   = b_u + b_i + (1 + m_a) . (p * q)
    r_hat = sum_a theta_a * r_a
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool

_Parameters: TypeAlias = tuple[Float32s, Float32s, Float32s]

def score(parameters: _Parameters, users: Int32s, items: Int32s) -> Float64s:
    """r_hat for each pair. `users` and `items` have shape (n_pairs,), and -1 is the last row."""

class TokenStates:
    """Every token's state, and their counts by word and by review.

    A state is `polarity * aspect_width + aspect`. The polarity is positive (0), negative (1) or
    neutral (2), and the aspect A stands for none. The state after those, which is
    `n_states = 3 * aspect_width`, is for the item's own words.

    Shards of items sweep apart from one snapshot of the word counts, and their changes are added.
    A corpus small enough to be one shard is sampled exactly.

    Parameters
    ----------
    spans : Spans
        The reviews' words.
    ids : pair of ndarray of shape (n_reviews,)
        Each review's user and item.
    sizes : pair of int
        The numbers of users and of items.
    ratings : ndarray of shape (n_reviews,)
    is_sentiment_word : ndarray of shape (n_words,)
    n_aspects : int
        A.
    sharpness : float
        c. A sentiment word about a rating r is positive with the chance sigmoid(c * r).
    matching_prior : float
        The Dirichlet prior of a sentiment word in a positive or negative state, and of an
        ordinary word in any other state.
    other_prior : float
        The Dirichlet prior of a word in the remaining states.
    switch_prior : float
        The Dirichlet prior of each of the switch's five values.
    team : ThreadPool

    Attributes
    ----------
    n_tokens : int
        The number of tokens that have a state, which is 0 before `initialize`.
    word_counts : ndarray of shape (n_words, n_states)
    review_counts : ndarray of shape (n_reviews, n_states)
    """

    n_tokens: int
    word_counts: Int32s
    review_counts: Float32s
    def __init__(
        self,
        spans: Spans,
        ids: tuple[Int32s, Int32s],
        sizes: tuple[int, int],
        ratings: Float32s,
        *,
        is_sentiment_word: Bools,
        n_aspects: int,
        sharpness: float,
        matching_prior: float,
        other_prior: float,
        switch_prior: float,
        team: ThreadPool,
    ) -> None: ...
    def states(self) -> NDArray[np.uint8]:
        """Every token's state, by item and then by review, in an array of shape (n_tokens,)."""

    def initialize(
        self,
        parameters: _Parameters,
        word_weights: NDArray[np.floating],
        item_weights: NDArray[np.floating],
        seed: int,
        team: ThreadPool,
    ) -> None:
        """Draw first states, from given weights in place of the counts.

        A state's chance is in proportion to the word's weight in it, times the chances that the
        review gives to its aspect and its sentiment.

        Parameters
        ----------
        parameters : three ndarrays
        word_weights : ndarray of shape (n_words, 3, A + 1)
            By polarity and aspect.
        item_weights : ndarray of shape (n_words,)
            For the item's state.
        seed : int
        team : ThreadPool
        """

    def sweep(self, parameters: _Parameters, seed: int, team: ThreadPool) -> None:
        """Redraw every token's state given all the others, and update the counts."""

class ReviewTerms:
    """The reviews' terms in the M-step's loss, under the latest counts of `states`.

    A review's loss is

        (r_hat - r)^2 - text_weight * sum over its tokens of log p(aspect, sentiment)
    """

    def __init__(
        self, states: TokenStates, blocks: ReviewBlocks, text_weight: float, crew: Crew
    ) -> None: ...
    def add_gradient(self, parameters: _Parameters, gradients: _Parameters) -> tuple[float, float]:
        """Add the gradient over all the reviews.

        Parameters
        ----------
        parameters : three ndarrays
        gradients : three ndarrays
            Written: each has the shape of its array in `parameters`, and is added to.

        Returns
        -------
        loss : float
        squared_error : float
            The part of the loss that comes from the ratings.
        """
