"""Collaborative Multi-Level Embedding (Zhang, Yuan, Han & Wang, 2016)."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar, cast

import numpy as np

from fastrev._kernels.models.negatives import AliasTable
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int64s, Strings
from fastrev._utils.extras import import_extra
from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.explanation import Evidence
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDE_NAMES, USERS, Size, Training
from fastrev.core.update import UpdateData
from fastrev.data.ids import UNKNOWN
from fastrev.data.reviews import Reviews
from fastrev.data.text.bags import row_sums
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vocabulary import word_spans
from fastrev.errors import DataError, NotFittedError, SettingError
from fastrev.models.cmle.ablations import equivalent_reviews, import_gensim, review_topics
from fastrev.models.cmle.projection_level import projection_gradients
from fastrev.models.cmle.trainer import CMLETrainer
from fastrev.models.cmle.weights import LARGEST_SNAPSHOT_BYTES, WordFactors
from fastrev.models.factorization.fold_in import Prior, PriorOf
from fastrev.models.factorization.update import MovingIds, StepPriorOf
from fastrev.models.mf import MF
from fastrev.models.words.level import WordLevel
from fastrev.models.words.noise import noise_table
from fastrev.models.words.shards import MOST_SHARDS

_WORDS_SHOWN = 10
_INFERENCE_EPOCHS = 15
# An update needs only sums of review vectors, in which most of their noise cancels.
_UPDATE_EPOCHS = 4
# A guess, for the estimate of memory that is made before the words are counted.
_TOKENS_PER_DISTINCT_WORD = 50


@dataclasses.dataclass(kw_only=True, eq=False)
class CMLE(MF):
    """Collaborative Multi-Level Embedding: MF whose factors share a space with reviews and words.

    A review d, by user u of item v, has a vector w_d. Each word w has an input vector e_w and an
    output vector e_hat_w. The model has three levels, here with the paper's equation numbers:

        Words       v_bar = w_d + mean of e_w over the c words on each side           (7)
                    p(w | context, d) = softmax over words of e_hat_w . v_bar         (6)
                    L_t = sum over words of log p(w | context, d)                     (9)

        Projection  p(u | d) = softmax over users of w_d . w_u, and likewise p(v | d) (8)
                    L_m = sum over reviews of log p(u | d) + log p(v | d)             (10)

        Ratings     r_hat = w_u . w_v + b_u + b_v + g                                 (5)
                    L_b = -1/2 * the loss of MF, with its penalties                   (11)

    It maximises L_t + alpha * L_m + L_b (Eq. 12) by stochastic gradient ascent, with sampled
    negatives in place of each softmax. An epoch trains the three levels in turn. Ratings are
    standardised first, so the settings mean the same on every scale. Predicting needs no text.

    The gradients correct the paper's Eq. 13: the user's rating term takes the item's vector, and
    sampled users and items move too.

    Parameters
    ----------
    n_factors : int, default 40
        K, the length of every vector.
    alpha : float, default 0.1
        alpha, the weight of the projection. At 0 the predictions are exactly those of `MF`.
    learning_rate : float, default 0.1
        eta for the ratings and the projection in the first epoch. It falls linearly.
    text_learning_rate : float, default 0.1
        eta for the words. It falls likewise.
    l2 : float or None, default None
        lambda_U and lambda_V, which count once for each rating. None gives each user and item its
        own, as `MF` does.
    bias_l2 : float or None, default None
        The penalty on b_u and b_v. None chooses it for each side by leave-one-out error.
    window : int, default 5
        c, the number of context words on each side of a word.
    negatives : int, default 5
        How many negatives are drawn for each word, and for each review's user and item.
    sampling : {"negative", "nce"}, default "negative"
        What stands in for a softmax. "negative" is word2vec's negative sampling; in the projection
        it subtracts log(negatives) from the logits. "nce" is noise-contrastive estimation, which
        the paper names, with the normaliser taken to be the number of words, users or items.
    subsample : float or None, default 0.001
        word2vec's threshold for frequent words. One whose share of the text is well above it is
        often skipped. None or 0 keeps every word.
    vocabulary_size : int, default 20000
        How many of the most frequent training words are modelled.
    min_count : int, default 1
        How often a word must occur to be modelled.
    variant : {"full", "random_d", "random_w", "lda", "equivalence"}, default "full"
        The full model, or one of the paper's ablations. Three have no word level: "random_d"
        freezes random review vectors, "random_w" lets the projection move them, and "lda" starts
        them from LDA's topic shares, which needs the extra `gensim`. "equivalence" has no
        projection: it ties w_d to softmax(w_u + w_v), and alpha weights the words' steps on those.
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
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    word_vectors_ : ndarray of shape (n_words, K)
        e, the input vectors.
    output_word_vectors_ : ndarray of shape (n_words, K)
        e_hat, the output vectors.
    review_vectors_ : ndarray of shape (n_training_rows, K)
        w_d. Model files do not hold them; see `infer_review_vectors`.
    mean_ : float
        g.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        b_u and b_v, in the order of `user_ids_` and `item_ids_`.
    user_factors_, item_factors_ : ndarray of shape (n_users, K) and (n_items, K)
        w_u and w_v, scaled so that Eq. 5 gives ratings. For Eq. 8, divide them by the square root
        of the training ratings' standard deviation.

    References
    ----------
    Zhang, Yuan, Han and Wang, "Collaborative Multi-Level Embedding Learning from Reviews for Rating
    Prediction", IJCAI 2016.
    """

    needs_text = True
    divergence_remedy = "Lower learning_rate, text_learning_rate or alpha."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "alpha": (0.02, 0.6),
        "learning_rate": (0.03, 0.2),
    }
    _trainer_class: ClassVar[type[CMLETrainer]] = CMLETrainer

    alpha: float = 0.1
    text_learning_rate: float = 0.1
    window: int = 5
    negatives: int = 5
    subsample: float | None = 1e-3
    vocabulary_size: int = 20_000
    min_count: int = 1
    variant: str = "full"
    sampling: str = "negative"

    _setting_rules: ClassVar[Rules] = {
        "alpha": FloatRange(),
        "text_learning_rate": FloatRange(zero=False),
        "window": IntRange(1, 64),
        "negatives": IntRange(1, 63),
        "subsample": FloatRange(high=1),
        "vocabulary_size": IntRange(1),
        "min_count": IntRange(1),
        "variant": OneOf("full", "random_d", "random_w", "lda", "equivalence"),
        "sampling": OneOf("negative", "nce"),
    }

    @property
    def vocabulary_(self) -> Strings:
        """The words that are modelled, with the most frequent first."""
        return self._word_factors.words.copy()

    @property
    def word_vectors_(self) -> Float32s:
        """e, the input vector of each word of `vocabulary_`, as word2vec and `keyed_vectors` give.

        In the ablations that have no word level, they keep their random start.
        """
        return self._word_factors.input_vectors.copy()

    @property
    def output_word_vectors_(self) -> Float32s:
        """e_hat, the output vector of each word of `vocabulary_`.

        These are the ones to multiply with a review's vector or with factors, as `nearest_words`
        does. In the ablations that have no word level, they are zero.
        """
        return self._word_factors.output_vectors.copy()

    @property
    def review_vectors_(self) -> Float32s:
        """w_d from the epoch that was kept, for each training row in the order given to `fit`.

        A row without a known word keeps its start, which is near zero in the full model. `fold_in`
        adds no rows. Each use makes a copy of what may be a large array, so keep the result.

        Raises
        ------
        NotFittedError
            If the model was loaded from a file, or if it was fitted with validation rows and the
            table takes over 256 MB, which is too much to copy at each better epoch. The error is
            also an `AttributeError`.
        """
        weights = self._word_factors
        if weights.review_vectors is None:
            raise NotFittedError(
                f"This {type(self).__name__} has no review_vectors_. Model files do not hold them, "
                "and a fit with validation rows keeps them only up to "
                f"{LARGEST_SNAPSHOT_BYTES // 10**6} MB. Call infer_review_vectors(reviews) to "
                "learn vectors for any texts, or fit again without validation rows."
            )
        if self.fitted_.settings["variant"] == "equivalence":
            users, items = self.fitted_.rated
            n_rows = len(weights.review_vectors)
            ids = users[:n_rows], items[:n_rows]
            return equivalent_reviews(weights, ids, weights.factor_unit)
        return weights.review_vectors.copy()

    def infer_review_vectors(self, reviews: Reviews | Iterable[str]) -> Float32s:
        """Learn a vector w_d for each of some texts under the known word vectors, as fold-in does.

        The model does not change, and it may be one that was loaded from a file. Only the word
        level takes part, so users, items and ratings are not read. The same call always gives the
        same result, but a text's vector varies a little with the texts that come before it, and
        is near its row of `review_vectors_` but not equal to it.

        Parameters
        ----------
        reviews : Reviews or sequence of str
            The texts. Unknown words are skipped, and a text with no known word stays near zero.

        Returns
        -------
        ndarray of shape (n_texts, K)
            A row for each text.

        Raises
        ------
        DataError
            If `reviews` has no text column, or is not a sequence of texts.
        SettingError
            If the model is an ablation that learns no word vectors.
        """
        weights = self._with_word_vectors()
        texts = reviews.text_column if isinstance(reviews, Reviews) else TextColumn.of(reviews)
        if texts is None:
            raise DataError(
                "infer_review_vectors needs review text, and these reviews have no text column. "
                "Name the column with text=NAME."
            )
        spans = word_spans(weights.words, texts)
        rng = np.random.default_rng(self.fitted_.seed)
        return self._as_fitted(self.fitted_)._infer_reviews(spans, weights, rng, _INFERENCE_EPOCHS)

    def nearest_words(self, *, user: object = None, item: object = None, n: int = 10) -> list[str]:
        """List the words that best describe one user or one item.

        Words are ranked by the cosine between their output vectors and that id's factors, after
        each table's mean is subtracted.

        Parameters
        ----------
        user, item : id or None, default None
            Whom or what to describe. Give exactly one of them.
        n : int, default 10
            The length of the list. English stop words are left out. So are words that occur fewer
            than 20 times, unless they are among the 500 most frequent.

        Returns
        -------
        list of str
            The words, with the nearest first.

        Raises
        ------
        DataError
            If the id is unknown.
        SettingError
            If the model is an ablation that learns no word vectors.
        """
        if (user is None) == (item is None):
            raise SettingError("nearest_words takes either user= or item=.")
        IntRange(1).check("n", n)
        side = USERS if item is None else ITEMS
        raw_id = user if side == USERS else item
        known_ids = self.fitted_.users if side == USERS else self.fitted_.items
        row = known_ids.row(raw_id)
        if row == UNKNOWN:
            raise DataError(f"The {SIDE_NAMES[side]} {raw_id!r} is not in the training data.")
        return self._with_word_vectors().nearest_words(side, row, n)

    def keyed_vectors(self) -> Any:
        """Give `word_vectors_` to gensim, to find similar words. It needs the extra `gensim`.

        Returns
        -------
        gensim.models.KeyedVectors
            The input vectors, with each word's count.

        Raises
        ------
        SettingError
            If the model is an ablation that learns no word vectors.
        """
        weights = self._with_word_vectors()
        gensim_models = import_extra("gensim.models", "gensim", "KeyedVectors")
        keyed = gensim_models.KeyedVectors(weights.n_factors)
        keyed.add_vectors(weights.words.tolist(), weights.input_vectors)
        for word, count in zip(weights.words, weights.word_counts.tolist(), strict=True):
            keyed.set_vecattr(word, "count", count)
        return keyed

    def check(self, train: Reviews) -> None:
        """Raise the error that `fit` would, including that the LDA ablation lacks gensim.

        Parameters
        ----------
        train : Reviews
            The rows that the model is to be fitted on.
        """
        super().check(train)
        if self.variant == "lda":
            import_gensim()

    def prepare(self, train: Reviews) -> None:
        """Fit the LDA ablation's topics ahead of `fit`, so that other fits can reuse them.

        Parameters
        ----------
        train : Reviews
            The rows that those fits will be given.
        """
        if self.variant == "lda" and self.random_state is not None:
            review_topics(
                train,
                vocabulary_size=self.vocabulary_size,
                n_topics=self.n_factors,
                seed=self.random_state,
            )

    @property
    def _word_factors(self) -> WordFactors:
        return cast(WordFactors, self._factors)

    def _with_word_vectors(self) -> WordFactors:
        """The weights, or an error if the fit did not train the word level."""
        if not self._word_factors.has_word_vectors:
            raise SettingError(f"CMLE with variant={self.variant!r} learns no word vectors.")
        return self._word_factors

    def _bytes_needed(self, size: Size) -> float:
        """w_d and its copy from the best epoch, and e and e_hat with a copy for each shard."""
        n_words = min(self.vocabulary_size, size.tokens // _TOKENS_PER_DISTINCT_WORD)
        word_bytes = 4 * self.n_factors * 2 * n_words * (1 + MOST_SHARDS)
        review_bytes = 4 * self.n_factors * size.rows
        copy_bytes = min(review_bytes, LARGEST_SNAPSHOT_BYTES)
        return super()._bytes_needed(size) + word_bytes + review_bytes + copy_bytes

    def _trainer(self, training: Training) -> CMLETrainer:
        return self._trainer_class(
            training,
            rating_level=self._rating_sgd(training),
            alpha=self.alpha,
            text_learning_rate=self.text_learning_rate,
            window=self.window,
            negatives=self.negatives,
            subsample=self.subsample,
            vocabulary_size=self.vocabulary_size,
            min_count=self.min_count,
            variant=self.variant,
            noise_of=self._noise_of,
            diverged=self._diverged,
        )

    def _noise_of(self, counts: Int64s) -> AliasTable:
        return noise_table(counts, negatives=self.negatives, nce=self.sampling == "nce")

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> WordFactors:
        return WordFactors.restored_around(super()._restore(stored, sizes), stored)

    def _text_prior(self, new: FoldInData, weights: WordFactors) -> PriorOf | None:
        """The projection's pull on the new ids. The ablations fold in from the ratings alone."""
        if self.variant != "full":
            return None
        pulls = self._pulls_of_reviews(new, weights, _INFERENCE_EPOCHS)
        return lambda ids: Prior(pull=row_sums(ids.row_ids, ids.n_ids, pulls[ids.rows]))

    def _step_prior(self, new: UpdateData, weights: WordFactors) -> StepPriorOf | None:
        """The same pull, from each review that does not replace an earlier one."""
        if self.variant != "full" or not new.reviews.has_text:
            return None
        pulls = self._pulls_of_reviews(new, weights, _UPDATE_EPOCHS)

        def prior_of(moving: MovingIds) -> Prior:
            fresh_pulls = pulls * new.is_fresh[:, None]
            return Prior(pull=row_sums(moving.row_ids, len(moving.ids), fresh_pulls))

        return prior_of

    def _pulls_of_reviews(self, new: FoldInData, weights: WordFactors, n_epochs: int) -> Float32s:
        spans = new.spans(weights.words)
        return projection_gradients(
            self._infer_reviews(spans, weights, new.rng("text"), n_epochs),
            has_text=spans.lengths > 0,
            mean_review=weights.mean_review,
            # Squared errors grow with the unit's fourth power, and the logits with its first.
            alpha=self.alpha / weights.factor_unit**3,
            negatives=self.negatives,
        )

    def _infer_reviews(
        self, spans: Spans, weights: WordFactors, rng: np.random.Generator, n_epochs: int
    ) -> Float32s:
        level = WordLevel(
            spans,
            weights.word_counts,
            rng,
            n_factors=self.n_factors,
            window=self.window,
            negatives=self.negatives,
            subsample=self.subsample,
            noise_of=self._noise_of,
            share_negatives=self._trainer_class.shares_negatives,
        )
        level.initialize()
        level.infer_reviews(
            weights.input_vectors, weights.output_vectors, self.text_learning_rate, n_epochs
        )
        return level.unpadded(level.reviews)

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        weights = self._word_factors
        if not weights.has_word_vectors:
            return []
        evidence = []
        for side, row in enumerate((user, item)):
            words = [] if row == UNKNOWN else weights.nearest_words(side, row, _WORDS_SHOWN)
            if words:
                evidence.append(Evidence(f"words nearest the {SIDE_NAMES[side]}", " ".join(words)))
        return evidence
