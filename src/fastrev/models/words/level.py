"""CMLE's top level, which predicts each word from the words around it and from its review.

    v_bar = w_d + mean of e_w over the c words on each side    (Eq. 7)
    p(w | context, d) = softmax over words of e_hat_w . v_bar  (Eq. 6)
    L_t = sum over words of log p(w | context, d)              (Eq. 9)

This is the PV-DM model of Le and Mikolov (2014). Without w_d it is the CBOW model of word2vec.
`shards.py` trains it on several threads.
"""

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, even_cuts, padded, row_slices
from fastrev._kernels.models import word_level
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Float64s, Int64s
from fastrev.core.training import decayed, kernel_seed
from fastrev.models.words.noise import NoiseOf, noise_table, noise_weights

_TOKENS_BETWEEN_RESETS = 50_000
# Reading eight words side by side takes about as long as reading this many in turn.
_COST_OF_SHARING = 4
# The kernel crosses a gap as long as the window after every review, even an empty one. Empty
# reviews are left out once their gaps would take this many times as long as the words.
_MOST_WASTE = 4


class WordLevel:
    """The vectors of some reviews and of the words, and the steps that train them.

    Parameters
    ----------
    spans : Spans
        The reviews' texts.
    counts : ndarray of shape (n_words,)
        How often each word occurs in the training text.
    rng : numpy.random.Generator
        Makes all the random draws.
    n_factors, window, negatives, subsample
        As in `CMLE`.
    noise_of : callable, optional
        Makes the table of negatives. By default it is for plain negative sampling.
    share_negatives : bool
        Whether words of different reviews share their negatives, eight at a time. They do not in a
        batch that a few reviews fill, where that would be slower.
    has_reviews : bool
        Whether there is a w_d. If not, `reviews` has no rows.
    hold_reviews : bool
        Whether w_d stays still during its review, and is then replaced by the sum of its steps.
    context_gain : float
        Multiplies the steps on e. At 1 they follow the gradient.

    Attributes
    ----------
    reviews : ndarray of shape (n_reviews, width)
        w_d. Rows are padded with zeros to whole vectors, as the kernels need.
    inputs, outputs : ndarray of shape (n_words, width)
        e and e_hat, padded likewise.
    """

    def __init__(
        self,
        spans: Spans,
        counts: Int64s,
        rng: np.random.Generator,
        *,
        n_factors: int,
        window: int,
        negatives: int,
        subsample: float | None,
        noise_of: NoiseOf | None = None,
        share_negatives: bool = True,
        has_reviews: bool = True,
        hold_reviews: bool = False,
        context_gain: float = 1,
    ) -> None:
        self.spans = spans
        self.rng = rng
        self.negatives = negatives
        self._counts = counts
        self._n_factors = n_factors
        self._window = window
        self._share_negatives = share_negatives
        self._has_reviews = has_reviews
        self._hold_reviews = hold_reviews
        self._context_gain = context_gain
        self._noise = (
            noise_of(counts) if noise_of else noise_table(counts, negatives=negatives, nce=False)
        )
        self._keep_chances = _keep_chances(counts, subsample) if subsample else None

        width = padded(n_factors)
        self.reviews = aligned_zeros(spans.n_texts if has_reviews else 0, width)
        self.inputs = aligned_zeros(len(counts), width)
        self.outputs = aligned_zeros(len(counts), width)

    def initialize(self) -> None:
        """Start w_d and e at small random values. As in word2vec, e_hat starts at zero."""
        self._randomise(self.reviews)
        self._randomise(self.inputs)
        self.outputs[:] = 0

    def unpadded(self, table: Float32s) -> Float32s:
        """A writable view of one of the tables, with a column for each factor."""
        return table[:, : self._n_factors]

    def set_word_vectors(self, inputs: Float32s, outputs: Float32s) -> None:
        """Overwrite e and e_hat with arrays of shape (n_words, n_factors)."""
        self.unpadded(self.inputs)[:] = inputs
        self.unpadded(self.outputs)[:] = outputs

    def input_visits(self) -> Float64s:
        """The expected number of steps on each word's e in an epoch: one for each kept token."""
        visits = self._counts.astype(np.float64)
        if self._keep_chances is not None:
            visits *= self._keep_chances
        return visits

    def output_visits(self) -> Float64s:
        """The same for e_hat, which also takes a step whenever its word is drawn as a negative."""
        as_positive = self.input_visits()
        noise = noise_weights(self._counts)
        as_negative = self.negatives * as_positive.sum() * noise / noise.sum()
        visits: Float64s = as_positive + as_negative
        return visits

    def learn(
        self, order: Int64s, inputs: Float32s, outputs: Float32s, rate: float, seed: int
    ) -> None:
        """Ascend L_t on the reviews in `order`. It moves their w_d, and the given e and e_hat."""
        lengths = self.spans.lengths[order]
        is_empty = lengths == 0
        if self._window * np.count_nonzero(is_empty) > _MOST_WASTE * lengths.sum():
            if self._hold_reviews:
                self.reviews[order[is_empty]] = 0  # the sum of no steps
            order = order[~is_empty]
        is_worth_sharing = lengths.sum() > _COST_OF_SHARING * lengths.max(initial=0)
        word_level.word_pass(
            self.spans,
            order,
            reviews=self.reviews if self._has_reviews else None,
            inputs=inputs,
            outputs=outputs,
            noise=self._noise,
            keep_chances=self._keep_chances,
            window=self._window,
            negatives=self.negatives,
            rate=rate,
            seed=seed,
            share_negatives=self._share_negatives and is_worth_sharing,
            hold_reviews=self._hold_reviews,
            context_gain=self._context_gain,
        )

    def infer_reviews(
        self, inputs: Float32s, outputs: Float32s, first_rate: float, n_epochs: int
    ) -> None:
        """Learn w_d under a known e and e_hat, of shape (n_words, n_factors), which are left alone.

        The kernel always moves the word vectors too, so it works on copies, which are put back
        after every few reviews.
        """
        token_offsets = np.r_[0, np.cumsum(self.spans.lengths)]
        batches = even_cuts(token_offsets, 1 + token_offsets[-1] // _TOKENS_BETWEEN_RESETS)
        for epoch in range(n_epochs):
            rate = decayed(first_rate, epoch / n_epochs)
            seed = kernel_seed(self.rng)
            for first, stop in batches:
                self.set_word_vectors(inputs, outputs)
                self.learn(np.arange(first, stop), self.inputs, self.outputs, rate, seed)

    def _randomise(self, table: Float32s) -> None:
        """Fill a table uniformly within 0.5 / n_factors of zero, and its padding with zeros."""
        for rows in row_slices(table):
            part = table[rows]
            self.rng.random(dtype=np.float32, out=part)
            part -= 0.5
            part /= self._n_factors
            part[:, self._n_factors :] = 0


def _keep_chances(counts: Int64s, subsample: float) -> Float32s:
    """word2vec's chance to keep a word that has the share f of the text: sqrt(t / f) + t / f."""
    t_over_f = subsample * counts.sum() / counts
    chances: Float32s = np.minimum(np.sqrt(t_over_f) + t_over_f, 1).astype(np.float32)
    return chances
