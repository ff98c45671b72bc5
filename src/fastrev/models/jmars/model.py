"""JMARS: jointly modelling aspects, ratings and sentiments (Diao et al., 2014)."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Literal, cast

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.arrays import Float64s, Strings
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev.core import recommending
from fastrev.core.checks import report_unknown_rows
from fastrev.core.explanation import ScoreTerms, numbered_terms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import WIDTHS, Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, USERS, Size, Trainer, Training
from fastrev.models.factorization.topics import topic_evidence
from fastrev.models.jmars.fold_in import folded_in
from fastrev.models.jmars.sentiment_words import WordChoice, WordList, listed_words
from fastrev.models.jmars.trainer import JMARSTrainer
from fastrev.models.jmars.weights import AspectWeights
from fastrev.models.jmars.word_counts import NEUTRAL, WITH_ASPECT


@dataclasses.dataclass(kw_only=True, eq=False)
class JMARS(Model):
    """Jointly Modelling Aspects, Ratings and Sentiments: a rating is a mix of ratings by aspect.

    A user and an item have a share theta_a of each aspect a, and a rating r_a of it:

        theta = softmax(t_u + t_i)
        r_a   = alpha + beta_u + beta_i + gamma_u . (M_a gamma_i),    with M_a diagonal
        r_hat = sum over a of theta_a * r_a

    Each word of a review has a switch y, which picks one of five kinds of word distribution phi:
    the background, general sentiment, sentiment about an aspect, an aspect, or the item's own. An
    aspect z is drawn from theta. A sentiment s is positive with the chance sigmoid(1.5 * r), where
    r is r_z, or r_hat for general sentiment.

    An epoch redraws every word's y, z and s by collapsed Gibbs sampling. L-BFGS then minimises

        sum (r - r_hat)^2 - mu * sum over words of log p(z, s)
            + lambda * sum |gamma|^2 + lambda_bias * sum beta^2
            + max(mu / 2, 0.01) * sum |t|^2 + 0.2 * n_ratings * sum |M_a - I|^2

    Ratings are standardised first, in the sigmoid too, so the settings mean the same on every
    scale. The aspects start as the topics of a plain topic model of the items' reviews.

    Parameters
    ----------
    n_factors : int, default 8
        K, the length of gamma_u and gamma_i.
    n_aspects : int, default 5
        A, the number of aspects, which is at most 63.
    text_weight : float, default 0.02
        mu. If the average word lies in a review of over 500 words, it is lowered in proportion.
    sentiment_words : collection or None, default None
        The words that the priors of phi favour for sentiment. Give words, or a tagger's
        (word, tag) pairs with Penn or Universal tags, of which the adjectives, adverbs and verbs
        count. None takes the words whose reviews are rated clearly above or below their items.
    l2 : float or None, default None
        lambda. None gives each user and item its own, which is eased for factors that stand clear
        of the noise.
    bias_l2 : float or None, default None
        lambda_bias. None chooses it for each side by leave-one-out error, as `Bias` does.
    vocabulary_size : int, default 8000
        How many of the most frequent training words are modelled.
    lbfgs_iterations : int, default 5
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
    mean_ : float
        alpha.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        beta_u and beta_i, in the order of `user_ids_` and `item_ids_`.
    user_factors_, item_factors_ : ndarray of shape (n_users, K) and (n_items, K)
        gamma_u and gamma_i.
    user_aspect_logits_, item_aspect_logits_ : ndarray of shape (n_users, A) and (n_items, A)
        t_u and t_i. The method `aspect_shares` gives theta.
    aspect_scales_ : ndarray of shape (A, K)
        The diagonal of each M_a.
    word_distributions_ : dict of str to ndarray of shape (n_words,)
        Each phi over `vocabulary_`, under the names that `top_words` uses.
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    sentiment_words_ : list of str
        The words that the priors favoured for sentiment.

    References
    ----------
    Diao, Qiu, Wu, Smola, Jiang and Wang, "Jointly Modeling Aspects, Ratings and Sentiments for
    Movie Recommendation (JMARS)", KDD 2014. The symbols for the biases, the factors and the
    penalties are those of `HFT`.
    """

    needs_text = True
    divergence_remedy = "Lower text_weight, or raise l2."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": (0.002, 0.2),
        "n_aspects": [3, 5, 7],
    }
    l2_form: ClassVar[Literal["once"] | None] = "once"
    _trainer_class: ClassVar[Callable[..., Trainer[AspectWeights]]] = JMARSTrainer

    n_factors: int = 8
    n_aspects: int = 5
    lbfgs_iterations: int = 5
    text_weight: float = 0.02
    l2: float | None = None
    bias_l2: float | None = None
    vocabulary_size: int = 8000
    sentiment_words: WordChoice | None = None

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "n_aspects": IntRange(1, 63),
        "lbfgs_iterations": IntRange(1),
        "text_weight": FloatRange(high=1e6),
        "l2": FloatRange(),
        "bias_l2": FloatRange(),
        "vocabulary_size": IntRange(1),
        "sentiment_words": WordList(),
    }

    @property
    def mean_(self) -> float:
        """The constant term alpha, which is the mean training rating."""
        return self.fitted_.scale.mean

    @property
    def user_biases_(self) -> Float64s:
        """Each user's bias beta_u in the ratings' units, in the order of `user_ids_`."""
        return self.fitted_.scale.biases_in_ratings(self._aspect_weights.biases(USERS))

    @property
    def item_biases_(self) -> Float64s:
        """Each item's bias beta_i in the ratings' units, in the order of `item_ids_`."""
        return self.fitted_.scale.biases_in_ratings(self._aspect_weights.biases(ITEMS))

    @property
    def user_factors_(self) -> Float64s:
        """Each user's factors gamma_u, of shape (n_users, n_factors)."""
        return self.fitted_.scale.factors_in_ratings(self._aspect_weights.factors(USERS))

    @property
    def item_factors_(self) -> Float64s:
        """Each item's factors gamma_i, of shape (n_items, n_factors)."""
        return self.fitted_.scale.factors_in_ratings(self._aspect_weights.factors(ITEMS))

    @property
    def user_aspect_logits_(self) -> Float64s:
        """t_u: how much each user writes of each aspect, of shape (n_users, n_aspects)."""
        return self._aspect_weights.logits(USERS).astype(np.float64)

    @property
    def item_aspect_logits_(self) -> Float64s:
        """t_i: how much each item's reviews say of each aspect, of shape (n_items, n_aspects)."""
        return self._aspect_weights.logits(ITEMS).astype(np.float64)

    @property
    def aspect_scales_(self) -> Float64s:
        """The diagonal of each aspect's matrix M_a, of shape (n_aspects, n_factors)."""
        return self._aspect_weights.aspect_scales.astype(np.float64)

    @property
    def word_distributions_(self) -> dict[str, Float64s]:
        """Each phi over `vocabulary_`, under the names that `top_words` uses.

        They are posterior means, given the last sweep of the epoch that was kept. A fit keeps no
        single item's distribution, so "item" pools those of all the items.
        """
        return self._aspect_weights.counts.distributions()

    @property
    def vocabulary_(self) -> Strings:
        """The words that are modelled, with the most frequent first."""
        return self._aspect_weights.counts.words.copy()

    @property
    def sentiment_words_(self) -> list[str]:
        """The words that the priors treated as sentiment words."""
        counts = self._aspect_weights.counts
        return list(counts.words[counts.is_sentiment_word])

    def aspect_shares(self, pairs: Any, *, unknown: str = "warn") -> Float64s:
        """Compute theta: how much each aspect counts in each pair's rating and review.

        The shares come from the aspect logits alone, so a pair needs no review. An unknown id has
        logits of zero.

        Parameters
        ----------
        pairs : Reviews, data frame or sequence of (user, item)
            The pairs.
        unknown : {"warn", "ignore", "error"}, default "warn"
            What to do about unknown ids, as in `predict`.

        Returns
        -------
        ndarray of shape (n_pairs, A)
            Each row sums to 1.
        """
        users, items = self.locate(pairs)
        report_unknown_rows(unknown, user=users, item=items)
        return self._aspect_weights.theta(users, items).astype(np.float64)

    def top_words(self, n: int = 10) -> dict[str, list[str]]:
        """List the words that most set each word distribution apart.

        A distribution of sentiment is compared with its opposite, and any other with all the text.

        Parameters
        ----------
        n : int, default 10
            The length of each list. English stop words are left out.

        Returns
        -------
        dict of str to list of str
            The keys are "background", "positive", "negative" and "item", which pools all the
            items, and for each aspect "aspect 0", "aspect 0 positive", "aspect 0 negative" and
            so on.
        """
        return self._aspect_weights.counts.top_words(n)

    def settings(self) -> dict[str, Any]:
        """Every setting by name, with `sentiment_words` as a sorted list of plain words."""
        listed = None if self.sentiment_words is None else listed_words(self.sentiment_words)
        return super().settings() | {"sentiment_words": listed}

    @property
    def _aspect_weights(self) -> AspectWeights:
        return cast(AspectWeights, self.fitted_.weights)

    def _bytes_needed(self, size: Size) -> float:
        """L-BFGS's vectors, each review's counts by state, and each token's word and state."""
        row_width = self.n_factors + self.n_aspects + 8
        for_lbfgs = 4 * 22 * row_width * size.ids
        return for_lbfgs + 20 * self.n_aspects * size.rows + 12 * size.tokens

    def _trainer(self, training: Training) -> Trainer[AspectWeights]:
        return type(self)._trainer_class(
            training,
            n_factors=self.n_factors,
            n_aspects=self.n_aspects,
            text_weight=self.text_weight,
            l2=self.l2,
            bias_l2=self.bias_l2,
            vocabulary_size=self.vocabulary_size,
            sentiment_words=self.sentiment_words,
            lbfgs_iterations=self.lbfgs_iterations,
        )

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> AspectWeights:
        return AspectWeights.restored(stored, sizes, self.n_factors, self.n_aspects)

    def _fold_in(self, new: FoldInData) -> AspectWeights:
        return folded_in(self._aspect_weights, new)

    def _account(self, user: int, item: int) -> ScoreTerms:
        """The biases, and each aspect's theta_a * gamma_u . (M_a gamma_i)."""
        weights = self._aspect_weights
        parameters = weights.parameters
        terms = {
            "user bias": parameters.biases(USERS)[user],
            "item bias": parameters.biases(ITEMS)[item],
        }
        [theta] = weights.theta(np.array([user]), np.array([item]))
        products = parameters.factors(USERS)[user] * parameters.factors(ITEMS)[item]
        by_aspect = theta * (weights.aspect_scales @ products)
        terms |= numbered_terms("aspect", by_aspect, range(len(by_aspect)))

        aspect_counts = weights.counts.by_state[NEUTRAL, WITH_ASPECT]
        evidence = topic_evidence(weights.counts.words, aspect_counts, theta, "aspect")
        return ScoreTerms(terms, tuple(evidence))

    def _similar_items(self, request: ListRequest) -> TopLists:
        weights = self._aspect_weights
        return recommending.similar_by_cosine(
            request, lambda: np.hstack([weights.factors(ITEMS), weights.logits(ITEMS)])
        )
