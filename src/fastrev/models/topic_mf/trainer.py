"""Fits TopicMF by turns: a pass over the reviews' words, and then an epoch of MF."""

from collections.abc import Callable

import numpy as np

from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.models.topicmf import ReviewWords, TextPass
from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._utils.arrays import Float32s, Float64s
from fastrev._utils.threads import one_blas_thread
from fastrev.core.training import ITEMS, USERS, Trainer, Training
from fastrev.data.text.bags import inverse_frequencies, sums_by_word, weighted, word_counts
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.sgd import RatingDescent, RatingSGD
from fastrev.models.factorization.topic_start import first_topics
from fastrev.models.topic_mf.anchoring import FIRST_TOPIC_FACTOR, AnchoredSGD
from fastrev.models.topic_mf.weights import PaddedTopics, ReviewTopicFactors

# Large enough that factors too small to disturb a rating still tell the topics apart.
_FIRST_ADDITIVE_KAPPA = 20.0
_FIRST_MULTIPLICATIVE_KAPPA = 100.0
_PHI_UPDATES_PER_EPOCH = 3
# No review's vector is longer than one. Unbounded, a topic that hardly any review uses would grow
# until its gradient blew the factors up.
_LONGEST_TOPIC = 1.0
# Under multiplicative updates, a weight of zero could never grow again.
_SMALLEST_PHI = 1e-9


class TopicMFTrainer(Trainer[ReviewTopicFactors]):
    """The settings are those of `TopicMF`, and `make_rating_sgd` gives its MF's trainer.

    If `anchored`, the words train topic factors of their own, which give the items' anchors.
    Otherwise they train the ratings' factors, as in the paper.
    """

    def __init__(
        self,
        training: Training,
        make_rating_sgd: Callable[[Training], RatingDescent],
        *,
        multiplicative: bool,
        text_weight: float,
        tfidf: bool,
        vocabulary_size: int,
        anchored: bool,
    ) -> None:
        self._training = training
        self._multiplicative = multiplicative
        self._text_weight = text_weight
        self._rng = training.rng("topics")

        vocabulary, self._spans = training.words(vocabulary_size)
        self._words = vocabulary.words
        counts = word_counts(self._spans, training.team)
        self._word_weights = np.ones(len(vocabulary), np.float32)
        if tfidf:
            self._word_weights[:] = inverse_frequencies(counts, training.team)
        self._word_vectors = weighted(counts, self._word_weights, training.team, to_sum=not tfidf)

        # Counting the words takes the most memory, so MF's tables are made after it.
        self._rating_sgd = make_rating_sgd(training)
        factors = self._rating_sgd.weights
        self._anchored_sgd = None
        if anchored:
            assert isinstance(self._rating_sgd, RatingSGD), "anchors need its own penalties"
            self._anchored_sgd = AnchoredSGD(training, self._rating_sgd, text_weight)
            factors = self._anchored_sgd.topic_factors
        reviews = ReviewWords(
            self._word_vectors, training.ids, factors.rows, factors.n_factors, multiplicative
        )
        self._crew = Crew(training.team)
        self._text_pass = TextPass(reviews, ReviewBlocks(training.ids, self._rng), self._crew)
        # A topic is a column. NumPy is much faster on it if it lies in one piece.
        self._phi = np.zeros((len(vocabulary), factors.n_factors), np.float32, order="F")
        self._kappa = np.zeros(2)

    def initialize(self) -> None:
        """Start the factors as MF does, and each topic as a noisy copy of the mean review."""
        self._rating_sgd.initialize()
        n_reviews = len(self._training.ratings)
        mean_review = sums_by_word(self._word_vectors, self._training.team) / n_reviews
        self._phi[:] = mean_review[:, None] * self._rng.uniform(0.5, 1.5, self._phi.shape)
        if self._multiplicative:
            self._kappa[:] = _FIRST_MULTIPLICATIVE_KAPPA
        else:
            self._kappa[:] = _FIRST_ADDITIVE_KAPPA
        if self._anchored_sgd:
            self._start_topic_factors(self._anchored_sgd.topic_factors)

    def _start_topic_factors(self, topic_factors: Factors) -> None:
        """Let each review start with the spectral topics of its item, under either transform."""
        training = self._training
        bags = DocumentBags(self._spans, training.ids[ITEMS], training.sizes[ITEMS], training.team)
        with one_blas_thread():
            logits, _ = first_topics(training, bags, topic_factors.n_factors)
        topic_factors.factors(USERS)[:] = FIRST_TOPIC_FACTOR
        steps = np.maximum(logits / _FIRST_ADDITIVE_KAPPA, -0.9 * FIRST_TOPIC_FACTOR)
        topic_factors.factors(ITEMS)[:] = FIRST_TOPIC_FACTOR + steps

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, ReviewTopicFactors]:
        """Visit every review's words once, and then every rating."""
        # The steps on the ratings follow half their squared error, so these take half as well.
        self._fit_text(rate=self._rating_sgd.rate(epoch, n_epochs) * self._text_weight / 2)
        anchors = None
        if self._anchored_sgd:
            anchors = self._anchored_sgd.anchors(epoch)
            mse, factors = self._anchored_sgd.run_epoch(epoch, n_epochs, anchors)
        else:
            mse, factors = self._rating_sgd.run_epoch(epoch, n_epochs)
        weights = ReviewTopicFactors.extending(
            factors,
            words=self._words,
            word_weights=self._word_weights,
            phi=self._phi.T.copy(),
            kappa=self._kappa.copy(),
            multiplicative=self._multiplicative,
            anchors=anchors,
        )
        return mse, weights

    def _fit_text(self, rate: float) -> None:
        """Step the factors at each review, and then update kappa and phi from the whole pass."""
        with one_blas_thread():
            topics = PaddedTopics.of(self._phi)
            word_sums, topic_sums, kappa_gradient = self._crew.lead(
                lambda: self._text_pass.run(
                    phi=topics.phi, gram=topics.gram, kappa=self._kappa.tolist(), rate=rate
                )
            )
            self._update_kappa(kappa_gradient, rate)
            self._update_phi(np.asfortranarray(word_sums), topic_sums)

    def _update_kappa(self, gradient: Float64s, rate: float) -> None:
        """Step log kappa, by at most 1, down the mean review's gradient. Kappa stays positive."""
        n_reviews = len(self._training.ratings)
        log_step = -rate * self._kappa * gradient / n_reviews
        self._kappa *= np.exp(np.clip(log_step, -1, 1))

    def _update_phi(self, word_sums: Float32s, topic_sums: Float32s) -> None:
        """Run a few multiplicative updates, and keep each topic within bounds."""
        phi = self._phi
        for _ in range(_PHI_UPDATES_PER_EPOCH):
            phi *= phi_multipliers(phi, word_sums, topic_sums)
            lengths = np.linalg.norm(phi, axis=0)
            phi /= np.maximum(lengths / _LONGEST_TOPIC, 1)
            np.maximum(phi, _SMALLEST_PHI, out=phi)


def phi_multipliers(phi: Float32s, word_sums: Float32s, topic_sums: Float32s) -> Float32s:
    """What the multiplicative update of non-negative matrix factorisation multiplies phi by.

    With a row for each review in X and in Theta, that is (X^T Theta) / (phi Theta^T Theta). The
    caller keeps BLAS to one thread.
    """
    expected: Float32s = (topic_sums.T @ phi.T).T
    multipliers: Float32s = word_sums / (expected + np.float32(1e-20))
    return multipliers
