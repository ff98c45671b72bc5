"""TopicMF (Bao, Fang & Zhang, 2014)."""

import dataclasses
from typing import Any, ClassVar, cast

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Strings
from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.checks import report_unknown_rows
from fastrev.core.explanation import Evidence
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, USERS, Size, Training
from fastrev.data.ids import UNKNOWN
from fastrev.models.factorization.fold_in import PriorOf
from fastrev.models.factorization.topics import distinctive_words, topic_evidence
from fastrev.models.mf import MF
from fastrev.models.topic_mf.fold_in import text_prior
from fastrev.models.topic_mf.trainer import TopicMFTrainer
from fastrev.models.topic_mf.weights import ReviewTopicFactors


@dataclasses.dataclass(kw_only=True, eq=False)
class TopicMF(MF):
    """Matrix factorisation in which a user's and an item's factors give their review's topics.

    Each training review is a document, with a vector x_ui of weighted word counts. Its topic
    shares theta_ui come from the absolute values of the factors, by one of two transforms. With a
    number for `l2`, the model predicts and minimises

        r_hat    = alpha + beta_u + beta_i + gamma_u . gamma_i
        theta_ui = softmax(kappa_1 * abs(gamma_u) + kappa_2 * abs(gamma_i))    (additive)
        theta_ui = softmax(kappa * abs(gamma_u * gamma_i))                     (multiplicative)
        sum over reviews of ((r - r_hat)^2 + mu * |x_ui - theta_ui phi|^2
                             + lambda * (|gamma_u|^2 + |gamma_i|^2)) + lambda_bias * sum beta^2

    where phi is not negative, and no topic's row of it is longer than 1. An epoch takes a gradient
    step on the factors for each review's words, updates kappa and phi, and then runs an epoch of
    `MF`. Ratings are standardised first, so the settings mean the same on every scale.

    There the words keep the ratings from learning factors that the text does not carry. So by
    default theta comes from topic factors g, which stand in for gamma and are fitted to the words.
    An item's penalty draws gamma_i to an anchor, which is abs(g_i), centred, times a scale. The
    scale is set from how well the topics predict ratings. If they do not, the ratings are `MF`'s.

    Parameters
    ----------
    n_factors : int, default 8
        K, the number of factors and of topics.
    transform : {"additive", "multiplicative"}, default "additive"
        How the factors give theta.
    text_weight : float, default 1.0
        mu. At 0 this is `MF`. Larger values tie the factors more closely to the topics. With
        `l2=None`, the anchors' length is in proportion to sqrt(mu).
    weighting : {"tfidf", "frequency"}, default "tfidf"
        "tfidf" makes x a tf-idf vector of length 1. "frequency" makes it each word's share of the
        review, in which stop words outweigh the others.
    vocabulary_size : int, default 5000
        How many of the most frequent training words are modelled.
    learning_rate : float, default 0.1
        The first epoch's learning rate, for ratings and words. It falls linearly over the epochs.
    l2 : float or None, default None
        lambda, which counts once for each rating. A number gives the paper's objective. None uses
        anchors, and gives each user and item its own lambda, as `MF` does.
    bias_l2 : float or None, default None
        lambda_bias. None chooses it for each side by leave-one-out error, as `Bias` does.
    epochs : int, default 20
        The most passes over the training rows.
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
    topic_words_ : ndarray of shape (K, n_words)
        phi, each topic's weights on `vocabulary_`. The method `topic_shares` gives theta.
    kappa_ : pair of float, or float
        kappa_1 and kappa_2 of the additive transform, or kappa of the multiplicative one.
    user_topic_factors_, item_topic_factors_ : ndarray of shape (n_users, K) and (n_items, K)
        g_u and g_i. With a number for `l2`, they are gamma_u and gamma_i.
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
    Bao, Fang and Zhang, "TopicMF: Simultaneously Exploiting Ratings and Reviews for
    Recommendation", AAAI 2014. The symbols are those of `HFT`.
    """

    needs_text = True
    _keeps_ratings = False
    fold_in_rounds = 8
    divergence_remedy = "Lower learning_rate or text_weight."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": (0.1, 10),
        "transform": ["additive", "multiplicative"],
    }

    n_factors: int = 8
    transform: str = "additive"
    text_weight: float = 1.0
    weighting: str = "tfidf"
    vocabulary_size: int = 5000

    _setting_rules: ClassVar[Rules] = {
        "transform": OneOf("additive", "multiplicative"),
        "text_weight": FloatRange(high=1e6),
        "weighting": OneOf("tfidf", "frequency"),
        "vocabulary_size": IntRange(1),
    }

    @property
    def topic_words_(self) -> Float32s:
        """phi, with a row for each topic and a column for each word of `vocabulary_`.

        A row is in the units of the reviews' vectors, so it need not sum to 1.
        """
        return self._topic_factors.phi.copy()

    @property
    def kappa_(self) -> tuple[float, float] | float:
        """The one or two kappas that turn the topic factors into theta."""
        weights = self._topic_factors
        unit = self.fitted_.scale.factor_unit or 1
        kappa_1, kappa_2 = map(float, weights.kappa)
        if weights.multiplicative:
            return kappa_1 / unit**2
        return kappa_1 / unit, kappa_2 / unit

    @property
    def user_topic_factors_(self) -> Float64s:
        """g_u, whose magnitudes give theta, in the units and the order of `user_factors_`."""
        topic_factors = self._topic_factors.topic_factors
        return self.fitted_.scale.factors_in_ratings(topic_factors.factors(USERS))

    @property
    def item_topic_factors_(self) -> Float64s:
        """g_i, whose magnitudes give theta, in the units and the order of `item_factors_`."""
        topic_factors = self._topic_factors.topic_factors
        return self.fitted_.scale.factors_in_ratings(topic_factors.factors(ITEMS))

    @property
    def vocabulary_(self) -> Strings:
        """The words that are modelled, with the most frequent first."""
        return self._topic_factors.words.copy()

    def topic_shares(self, pairs: Any, *, unknown: str = "warn") -> Float64s:
        """Compute theta: how much each pair's review is expected to say of each topic.

        The shares come from the topic factors alone, so a pair needs no review. An unknown id has
        factors of zero.

        Parameters
        ----------
        pairs : Reviews, data frame or sequence of (user, item)
            The pairs.
        unknown : {"warn", "ignore", "error"}, default "warn"
            What to do about unknown ids, as in `predict`.

        Returns
        -------
        ndarray of shape (n_pairs, K)
            Each row sums to 1.
        """
        users, items = self.locate(pairs)
        report_unknown_rows(unknown, user=users, item=items)
        return self._topic_factors.theta(users, items)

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
    def _topic_factors(self) -> ReviewTopicFactors:
        return cast(ReviewTopicFactors, self._factors)

    @property
    def _is_multiplicative(self) -> bool:
        return self.transform == "multiplicative"

    @property
    def _uses_tfidf(self) -> bool:
        return self.weighting == "tfidf"

    def _bytes_needed(self, size: Size) -> float:
        """MF's tables, as many of topic factors, and the word vectors while they are built."""
        return 2 * super()._bytes_needed(size) + 14 * size.tokens

    def _trainer(self, training: Training) -> TopicMFTrainer:
        return TopicMFTrainer(
            training,
            self._rating_sgd,
            multiplicative=self._is_multiplicative,
            text_weight=self.text_weight,
            tfidf=self._uses_tfidf,
            vocabulary_size=self.vocabulary_size,
            anchored=self.l2 is None,
        )

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> ReviewTopicFactors:
        factors = super()._restore(stored, sizes)
        return ReviewTopicFactors.restored_around(factors, stored, self._is_multiplicative)

    def _text_prior(self, new: FoldInData, weights: ReviewTopicFactors) -> PriorOf | None:
        return text_prior(new, weights, text_weight=self.text_weight, tfidf=self._uses_tfidf)

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        if UNKNOWN in (user, item):
            return []
        weights = self._topic_factors
        [theta] = weights.theta(np.array([user]), np.array([item]))
        return topic_evidence(weights.words, weights.phi, theta, "topic")
