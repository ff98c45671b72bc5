"""Hidden Factors as Topics (McAuley & Leskovec, 2013)."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import ClassVar, cast

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH, padded
from fastrev._kernels.common.lbfgs import MANY_PARAMETERS
from fastrev._kernels.text.spans import Spans
from fastrev._kernels.text.topics import TopicSampler
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Strings
from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.explanation import Evidence
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import SIDE_NAMES, Size, Training, kernel_seed
from fastrev.core.update import UpdateData
from fastrev.data.ids import UNKNOWN
from fastrev.models.factorization.factor_model import FactorModel
from fastrev.models.factorization.fold_in import Prior, PriorOf
from fastrev.models.factorization.topics import distinctive_words, softmax, topic_evidence
from fastrev.models.factorization.update import MovingIds, StepPriorOf
from fastrev.models.hft.trainer import DOCUMENT_PSEUDO_COUNT, HFTTrainer
from fastrev.models.hft.weights import TopicFactors

_FOLD_IN_SWEEPS = 20
# An update takes the mean of some sweeps' counts, once the first have been dropped.
_SWEEPS_DROPPED = 2
_SWEEPS_AVERAGED = 6
# Stands in for the length of the earlier reviews, in an update that has no text to go by.
_USUAL_WORDS_A_REVIEW = 50


@dataclasses.dataclass(kw_only=True, eq=False)
class HFT(FactorModel):
    """Hidden Factors as Topics: matrix factorisation whose item factors also explain the reviews.

    All the training reviews of an item form one document, and each of its words w has a topic z.
    The model predicts and minimises

        r_hat   = alpha + beta_u + beta_i + gamma_u . gamma_i
        theta_i = softmax(kappa * gamma_i)
        sum (r - r_hat)^2 - mu * sum over words of log(theta_i[z] * phi[z, w])
            + lambda * sum |gamma|^2 + lambda_bias * sum beta^2

    An epoch draws every word's topic, sets phi from the counts, and then runs L-BFGS on the rest.
    Ratings are standardised first, so the settings mean the same on every scale.

    Parameters
    ----------
    n_factors : int, default 8
        K, the number of factors and of topics.
    text_weight : float, default 1.0
        mu. At 0 this is MF fitted by L-BFGS. Larger values tie the factors more closely to the
        topics.
    topics : {"item", "user"}, default "item"
        Whose reviews form the documents, and whose factors give theta.
    l2 : float or None, default None
        lambda. With a number, L-BFGS learns kappa too, as in the paper. None gives each user and
        item its own lambda, as `MF` does, and sets kappa from how well the topics predict ratings.
    bias_l2 : float or None, default None
        lambda_bias. None chooses it for each side by leave-one-out error, as `Bias` does.
    vocabulary_size : int, default 5000
        How many of the most frequent training words are modelled.
    lbfgs_iterations : int, default 20
        The most steps of L-BFGS in an epoch.
    epochs : int, default 20
        The most rounds of sampling and L-BFGS.
    patience : int or None, default 10
        With validation rows, training stops after this many epochs without a better one.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    topic_shares_ : ndarray of shape (n_items, K) or (n_users, K)
        theta, each document's distribution over the topics.
    topic_words_ : ndarray of shape (K, n_words)
        phi, each topic's distribution over `vocabulary_`.
    kappa_ : float
        kappa.
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    mean_ : float
        alpha.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        beta_u and beta_i, in the order of `user_ids_` and `item_ids_`.
    user_factors_, item_factors_ : ndarray of shape (n_users, K) and (n_items, K)
        gamma_u and gamma_i.

    References
    ----------
    McAuley and Leskovec, "Hidden Factors and Hidden Topics: Understanding Rating Dimensions with
    Review Text", RecSys 2013.
    """

    needs_text = True
    divergence_remedy = "Lower text_weight, or raise l2."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": (0.01, 10),
        "topics": ["item", "user"],
    }
    l2_form = "once"
    _keeps_ratings = True

    n_factors: int = 8
    lbfgs_iterations: int = 20
    topics: str = "item"
    text_weight: float = 1.0
    l2: float | None = None
    bias_l2: float | None = None
    vocabulary_size: int = 5000

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "lbfgs_iterations": IntRange(1),
        "topics": OneOf("item", "user"),
        "text_weight": FloatRange(high=1e6),
        "l2": FloatRange(),
        "bias_l2": FloatRange(),
        "vocabulary_size": IntRange(1),
    }

    @property
    def topic_shares_(self) -> Float64s:
        """theta, with a row for each of `item_ids_`, or of `user_ids_` if `topics="user"`."""
        weights = self._topic_factors
        gamma = weights.factors(self._as_fitted(self.fitted_)._document_side)
        return softmax(weights.kappa * gamma.astype(np.float64))

    @property
    def topic_words_(self) -> Float32s:
        """phi, with a row for each topic and a column for each word of `vocabulary_`."""
        return self._topic_factors.phi.copy()

    @property
    def kappa_(self) -> float:
        """kappa, for which `topic_shares_` is the softmax of kappa times `item_factors_`."""
        return self._topic_factors.kappa / (self.fitted_.scale.factor_unit or 1)

    @property
    def vocabulary_(self) -> Strings:
        """The words that are modelled, with the most frequent first."""
        return self._topic_factors.words.copy()

    def top_words(self, n: int = 10) -> list[list[str]]:
        """List the words that most set each topic apart from the average topic.

        Parameters
        ----------
        n : int, default 10
            The length of each list. English stop words are left out.

        Returns
        -------
        list of list of str
            One list for each topic.
        """
        weights = self._topic_factors
        return distinctive_words(weights.words, weights.phi, n)

    @property
    def _topic_factors(self) -> TopicFactors:
        return cast(TopicFactors, self._factors)

    @property
    def _document_side(self) -> int:
        return SIDE_NAMES.index(self.topics)

    def _bytes_needed(self, size: Size) -> float:
        """L-BFGS holds about twenty vectors, or fourteen if they are long."""
        n_parameters = (padded(self.n_factors) + 1) * size.ids
        n_vectors = 22 if n_parameters < MANY_PARAMETERS else 16
        return 4 * n_parameters * n_vectors + 3 * size.tokens

    def _trainer(self, training: Training) -> HFTTrainer:
        return HFTTrainer(
            training,
            document_side=self._document_side,
            n_topics=self.n_factors,
            text_weight=self.text_weight,
            l2=self.l2,
            bias_l2=self.bias_l2,
            vocabulary_size=self.vocabulary_size,
            lbfgs_iterations=self.lbfgs_iterations,
        )

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> TopicFactors:
        return TopicFactors.restored_around(super()._restore(stored, sizes), stored)

    def _text_prior(self, new: FoldInData, weights: TopicFactors) -> PriorOf:
        """The text's term, expanded to second order about the factors that fit the text alone."""
        documents = new.new_ids(self._document_side)
        spans = new.spans(weights.words, documents.rows)
        nothing = np.zeros((documents.n_ids, self.n_factors))
        sweeps = _sampled_counts(new, weights, spans, documents.row_ids, nothing)
        counts = next(itertools.islice(sweeps, _FOLD_IN_SWEEPS - 1, None))
        prior = self._toward(_centred_logs(counts), counts, weights.kappa)
        return lambda ids: prior if ids.side == self._document_side else None

    def _step_prior(self, new: UpdateData, weights: TopicFactors) -> StepPriorOf:
        """The same for a new document. A known one follows the gradient of its new words' term.

        The earlier counts are not kept. They are taken as theta times the earlier reviews' words.
        """

        def prior_of(moving: MovingIds) -> Prior | None:
            if moving.side != self._document_side or not self.text_weight:
                return None
            rows = np.flatnonzero(new.is_fresh)
            spans = new.spans(weights.words, rows)
            words_a_review = spans.lengths.mean() if spans.lengths.any() else _USUAL_WORDS_A_REVIEW
            gamma = weights.factors(moving.side)[moving.ids].astype(np.float64)
            theta = softmax(weights.kappa * gamma)
            earlier = theta * (words_a_review * moving.n_earlier)[:, None]
            sweeps = _sampled_counts(new, weights, spans, moving.row_ids[rows], earlier)
            kept = itertools.islice(sweeps, _SWEEPS_DROPPED, _SWEEPS_DROPPED + _SWEEPS_AVERAGED)
            counts = functools.reduce(np.add, kept) / _SWEEPS_AVERAGED

            added = counts - earlier - DOCUMENT_PSEUDO_COUNT
            gradient = added - theta * added.sum(axis=1, keepdims=True)
            step = gradient / counts.mean(axis=1, keepdims=True)
            is_new = moving.n_earlier == 0
            step[is_new] = _centred_logs(counts[is_new])
            return self._toward(step, counts, weights.kappa)

        return prior_of

    def _toward(self, logits: Float64s, counts: Float64s, kappa: float) -> Prior:
        """A term that draws kappa times the factors to these logits, as so many words would."""
        curvature = self.text_weight * kappa**2 * counts.mean(axis=1) / 2
        return Prior(pull=curvature[:, None] * logits / kappa, curvature=curvature)

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        document = (user, item)[self._document_side]
        if document == UNKNOWN:
            return []
        weights = self._topic_factors
        [theta] = softmax(weights.kappa * weights.factors(self._document_side)[[document]])
        return topic_evidence(weights.words, weights.phi, theta, f"{self.topics}'s topic")


def _sampled_counts(
    new: FoldInData, weights: TopicFactors, spans: Spans, documents: Int32s, earlier: Float64s
) -> Iterator[Float64s]:
    """After each Gibbs sweep under the known phi, the earlier topic counts plus some texts'."""
    sampler = TopicSampler(spans, documents, len(earlier), new.team)
    rng = new.rng("topics")
    counts = earlier + 1
    while True:
        by_document, _ = sampler.sample(counts, weights.phi.T, kernel_seed(rng), new.team)
        counts = earlier + by_document + DOCUMENT_PSEUDO_COUNT
        yield counts


def _centred_logs(counts: Float64s) -> Float64s:
    logs = np.log(counts)
    centred: Float64s = logs - logs.mean(axis=1, keepdims=True)
    return centred
