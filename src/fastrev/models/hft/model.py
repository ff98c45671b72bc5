"""Hidden Factors as Topics (McAuley & Leskovec, 2013)."""

import dataclasses
from typing import Any, ClassVar, cast

from fastrev._kernels.common.arrays import MAX_WIDTH, padded
from fastrev._kernels.common.lbfgs import MANY_PARAMETERS
from fastrev._utils.arrays import Float32s, Float64s, Strings
from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.explanation import Evidence
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import SIDE_NAMES, Size, Trainer, Training
from fastrev.core.update import UpdateData
from fastrev.data.ids import UNKNOWN
from fastrev.models.factorization.factor_model import FactorModel
from fastrev.models.factorization.fold_in import PriorOf
from fastrev.models.factorization.topics import distinctive_words, softmax, topic_evidence
from fastrev.models.factorization.update import StepPriorOf
from fastrev.models.hft.further_text import FurtherText
from fastrev.models.hft.trainer import AnchoredTrainer, TiedTrainer
from fastrev.models.hft.weights import TopicFactors


@dataclasses.dataclass(kw_only=True, eq=False)
class HFT(FactorModel):
    """Hidden Factors as Topics: matrix factorisation whose item factors also explain the reviews.

    All the training reviews of an item form one document, and each of its words w has a topic z.
    With a number for `l2`, the factors are tied to the topics as in the paper:

        r_hat   = alpha + beta_u + beta_i + gamma_u . gamma_i
        theta_i = softmax(kappa * gamma_i)
        sum (r - r_hat)^2 - mu * sum over words of log(theta_i[z] * phi[z, w])
            + lambda * sum |gamma|^2 + lambda_bias * sum beta^2

    There the words, which far outnumber the ratings, decide gamma_i alone. So by default the tie is
    a penalty. The topics come from an anchor a_i, and the item's penalty draws gamma_i to it:

        theta_i = softmax(kappa * a_i + c),    with lambda * |gamma_i - a_i|^2 for the items

    where c, one number for each topic, makes the anchors average zero. An item with few ratings
    stays near its anchor, and one with many can learn factors that its text does not carry.

    An epoch draws every word's topic, sets phi from the counts, and then runs L-BFGS on the rest.
    Ratings are standardised first, so the settings mean the same on every scale.
    That is not how McAuley's program trains, even with a number for `l2`: this L-BFGS gets much
    further, and so overfits without penalties. `HFT.from_paper()` follows the program.

    Parameters
    ----------
    n_factors : int, default 8
        K, the number of factors and of topics.
    text_weight : float, default 1.0
        mu. At 0 this is MF fitted by L-BFGS. Larger values tie the factors more closely to the
        topics. With `l2=None`, the anchors are sqrt(mu) times as long as the estimate.
    topics : {"item", "user"}, default "item"
        Whose reviews form the documents, and whose factors give theta.
    l2 : float or None, default None
        lambda. A number gives the paper's objective, in which L-BFGS learns kappa too. None uses
        anchors, and sets kappa from how well the topics predict ratings. It also gives each user
        and item its own lambda, which is eased for factors that stand clear of the noise.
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
    anchors_ : ndarray of shape (n_items, K) or (n_users, K)
        a, the factors that each document's topics call for.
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
    _weights_class: ClassVar[type[TopicFactors]] = TopicFactors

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
        side = self._as_fitted(self.fitted_)._document_side
        return softmax(self._topic_factors.topic_logits(side))

    @property
    def topic_words_(self) -> Float32s:
        """phi, with a row for each topic and a column for each word of `vocabulary_`."""
        return self._topic_factors.phi.copy()

    @property
    def kappa_(self) -> float:
        """kappa, which turns `anchors_` into the logits of `topic_shares_`.

        With `l2=None`, a kappa in the hundreds says that the topics do not predict the ratings.
        """
        return self._topic_factors.kappa / (self.fitted_.scale.factor_unit or 1)

    @property
    def anchors_(self) -> Float64s:
        """a, with the rows of `topic_shares_`. With a number for `l2`, they are the factors."""
        weights = self._topic_factors
        logits = weights.topic_logits(self._as_fitted(self.fitted_)._document_side)
        return weights.anchors(logits) * self.fitted_.scale.factor_unit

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
        """L-BFGS holds about twenty vectors, or fourteen if they are long. Anchors need more."""
        n_parameters = (padded(self.n_factors) + 1) * size.ids
        n_vectors = 22 if n_parameters < MANY_PARAMETERS else 16
        for_anchors = 4 * 4 * n_parameters + 20 * size.rows if self.l2 is None else 0
        by_both_sides = 16 * size.rows
        return 4 * n_parameters * n_vectors + for_anchors + by_both_sides + 3 * size.tokens

    def _trainer(self, training: Training) -> Trainer[Any]:
        trainer = AnchoredTrainer if self.l2 is None else TiedTrainer
        return trainer(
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
        factors = super()._restore(stored, sizes)
        return self._weights_class.restored_around(factors, stored, self._document_side)

    def _grown(self, new: FoldInData) -> TopicFactors:
        return self._topic_factors.grown(new.sizes).with_documents(new.sizes[self._document_side])

    def _text_prior(self, new: FoldInData, weights: TopicFactors) -> PriorOf:
        return FurtherText(weights, self._document_side, self.text_weight).fold_in_prior(new)

    def _step_prior(self, new: UpdateData, weights: TopicFactors) -> StepPriorOf:
        return FurtherText(weights, self._document_side, self.text_weight).step_prior(new)

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        document = (user, item)[self._document_side]
        if document == UNKNOWN:
            return []
        weights = self._topic_factors
        [theta] = softmax(weights.topic_logits(self._document_side, [document]))
        return topic_evidence(weights.words, weights.phi, theta, f"{self.topics}'s topic")
