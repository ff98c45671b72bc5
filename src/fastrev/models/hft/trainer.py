"""Fits HFT by turns: sample every word's topic, then run L-BFGS on the factors and the biases."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common import lbfgs
from fastrev._kernels.text.topics import TopicSampler
from fastrev._utils.arrays import Float32s, Float64s
from fastrev._utils.threads import one_blas_thread
from fastrev.core.training import SIDES, Trainer, Training, kernel_seed
from fastrev.models.factorization.anchors import AnchorScale
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.penalties import factor_penalties, fold_in_penalties
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.sgd import randomise
from fastrev.models.factorization.shrinkage import Shrinkage, with_pull
from fastrev.models.factorization.topic_start import first_topics
from fastrev.models.factorization.topics import centred_logs, softmax
from fastrev.models.hft.objective import Objective, Parameters
from fastrev.models.hft.weights import TopicFactors

# Pseudo-counts keep a topic that drew no token this round within reach of the next.
WORD_PSEUDO_COUNT = 0.1
DOCUMENT_PSEUDO_COUNT = 2.0
# For topics that say nothing of the ratings. It keeps kappa finite.
_SMALLEST_ANCHOR_SCALE = 0.005
# For a tiny text weight. Its square must fit in float32.
_LARGEST_KAPPA = 1e12
# Kappa is estimated while the topics follow the words alone. Once the ratings shape them too, they
# would seem to predict the ratings, the anchors would lengthen, and that would feed on itself.
_EPOCHS_FOR_KAPPA = 10


class HFTTrainer(Trainer[TopicFactors]):
    """What the two ways of fitting share.

    The settings are those of `HFT`, and `document_side` is the side that `topics` names.
    """

    _objective: Objective
    _point: Parameters

    def __init__(
        self,
        training: Training,
        *,
        document_side: int,
        n_topics: int,
        text_weight: float,
        l2: float | None,
        bias_l2: float | None,
        vocabulary_size: int,
        lbfgs_iterations: int,
    ) -> None:
        self._training = training
        self._document_side = document_side
        self._n_topics = n_topics
        self._text_weight = text_weight
        self._l2 = l2
        self._lbfgs_iterations = lbfgs_iterations
        self._rng = training.rng("topics")

        vocabulary, self._spans = training.words(vocabulary_size)
        self._words = vocabulary.words
        self._sampler = TopicSampler(
            self._spans, training.ids[document_side], training.sizes[document_side], training.team
        )
        self._ridge = ridge_biases(training, bias_l2, bias_l2)
        self._phi = np.ones((len(vocabulary), n_topics), np.float32)  # a column for each topic
        self._factors = Factors.zeros(
            training.sizes, n_topics, penalties=fold_in_penalties(training, self._ridge, l2)
        )

    def _start_from_ridge(self, penalties: Sequence[Float32s | Float64s]) -> None:
        """Set up the objective, and a point with the ridge solution's biases and no factors."""
        self._objective = Objective(
            self._training, self._document_side, self._n_topics, penalties, self._ridge.penalties
        )
        self._point = self._objective.zeros()
        for side in SIDES:
            self._point.biases[side][:] = self._ridge.biases[side]

    def _sample_topics(self, logits: Float32s) -> Float32s:
        """Draw each word's topic in proportion to theta * phi, and return the documents' counts."""
        by_document, by_word = self._sampler.sample(
            softmax(logits), self._phi, kernel_seed(self._rng), self._training.team
        )
        # Given the counts, phi has a closed-form optimum.
        self._phi = by_word.astype(np.float32) + WORD_PSEUDO_COUNT
        self._phi /= self._phi.sum(axis=0)
        return by_document.astype(np.float32) + DOCUMENT_PSEUDO_COUNT

    @property
    def _mse(self) -> float:
        return self._objective.squared_error / len(self._training.ratings)

    def _papers_factors(self) -> Factors:
        """The objective's variables as biases and factors."""
        for side in SIDES:
            kappa = self._point.kappa
            scale = 1 / kappa if side == self._document_side else kappa
            self._factors.biases(side)[:] = self._point.biases[side]
            np.multiply(self._point.factors[side], scale, out=self._factors.factors(side))
        return self._factors


class TiedTrainer(HFTTrainer):
    """The paper's objective, in which the topic logits are kappa * gamma."""

    def initialize(self) -> None:
        """Start from the ridge solution for the biases, and from random topic shares."""
        self._start_from_ridge(factor_penalties(self._training, self._l2, self._ridge.noise))
        # Random shares part the topics in the first round; equal ones would take dozens.
        logits = self._point.factors[self._document_side]
        logits[:] = self._rng.standard_normal(logits.shape, np.float32)

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, TopicFactors]:
        """Run one round of sampling and L-BFGS."""
        topic_counts = self._sample_topics(self._point.factors[self._document_side])
        self._objective.weighted_counts[:] = self._text_weight * topic_counts
        preconditioner = self._objective.preconditioner(self._point)
        lbfgs.minimise(
            self._objective, self._point.vector, preconditioner.vector, self._lbfgs_iterations
        )
        return self._mse, TopicFactors.extending(
            self._papers_factors(), words=self._words, phi=self._phi.T, kappa=self._point.kappa
        )


class AnchoredTrainer(HFTTrainer):
    """The objective in which the topic logits give the factors' anchors.

    L-BFGS sees the ratings and the penalties alone, so the objective's counts stay at zero, and
    its own kappa at 1.
    """

    def initialize(self) -> None:
        """Start from ridge biases, spectral topics, and small random factors."""
        training = self._training
        self._shrinkage = Shrinkage(training, self._ridge, self._n_topics)
        self._anchor_scale = AnchorScale(training, self._document_side, self._ridge)
        self._start_from_ridge(self._shrinkage.edges)
        for side in SIDES:
            randomise(self._point.factors[side], self._rng)
        with one_blas_thread():
            self._logits, self._phi = first_topics(
                training, self._spans, self._document_side, self._n_topics
            )

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, TopicFactors]:
        """Sample the topics, set the logits and so the anchors, and run L-BFGS."""
        counts = self._sample_topics(self._logits)
        gamma = self._point.factors[self._document_side]
        with one_blas_thread():
            centre = self._anchor_scale.centre(centred_logs(counts))
            centred = logits_of(counts, centre) - centre
            if epoch < _EPOCHS_FOR_KAPPA:
                scale = max(self._anchor_scale.of(centred), _SMALLEST_ANCHOR_SCALE)
                self._kappa = min(1 / (scale * math.sqrt(self._text_weight or 1)), _LARGEST_KAPPA)
            elif self._text_weight:
                centred = toward_factors(
                    centred,
                    weighted_counts=self._text_weight * counts,
                    gamma=gamma - self._shrinkage.spared[self._document_side],
                    penalties=self._shrinkage.penalties(self._document_side),
                    kappa=self._kappa,
                )
            self._logits = centred + centre
            anchors = centred / self._kappa if self._text_weight else np.zeros_like(centred)
            if epoch == 0:
                gamma += anchors
            self._fit_ratings(anchors)
        return self._mse, TopicFactors.extending(
            self._papers_factors(),
            words=self._words,
            phi=self._phi.T,
            kappa=self._kappa,
            logits=self._logits,
            centre=centre,
        )

    def _fit_ratings(self, anchors: Float32s) -> None:
        """Run L-BFGS with the documents' factors drawn to their anchors, and adapt lambda."""
        shrinkage = self._shrinkage
        pull = self._objective.zeros()
        for side in SIDES:
            pull.factors[side][:] = shrinkage.spared[side]
            if side == self._document_side:
                pull.factors[side][:] += anchors
            pull.factors[side][:] *= shrinkage.penalties(side)
        self._objective.penalty_scale = shrinkage.deviation
        preconditioner = self._objective.preconditioner(self._point)
        preconditioner.log_kappa = 0  # so that no step moves it
        lbfgs.minimise(
            with_pull(self._objective, pull.vector),
            self._point.vector,
            preconditioner.vector,
            self._lbfgs_iterations,
        )
        offsets = list(self._point.factors)
        offsets[self._document_side] = offsets[self._document_side] - anchors
        shrinkage.follow(offsets, self._mse)


def logits_of(counts: NDArray[Any], centre: Float32s) -> NDArray[Any]:
    """The logits of topic counts that include the pseudo-counts. No words give `centre`."""
    pseudo_share = DOCUMENT_PSEUDO_COUNT / counts.mean(axis=1, keepdims=True)
    logits: NDArray[Any] = centred_logs(counts) + pseudo_share * centre
    return logits


def toward_factors(
    centred: Float32s, weighted_counts: Float32s, gamma: Float32s, penalties: Float32s, kappa: float
) -> Float32s:
    """Move logits that are best for the words by a Newton step on the anchors' penalty as well.

    That penalty is lambda * |gamma - centred / kappa|^2, and the words' term has about the
    curvature mu * n_dk. This step is how the ratings shape the topics.
    """
    curvature = 2 * penalties / kappa**2
    share = curvature / (curvature + weighted_counts)
    moved: Float32s = centred + share * (kappa * gamma - centred)
    return moved
