"""Fits HFT by turns: sample every word's topic, then run L-BFGS on the factors and the biases."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.crew import run_job
from fastrev._kernels.common.lbfgs import LBFGS
from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.topics import TopicDraws
from fastrev._utils.arrays import Float32s, Float64s
from fastrev._utils.threads import one_blas_thread
from fastrev.core.training import SIDES, Trainer, Training, kernel_seed
from fastrev.models.factorization.anchors import AnchorScale
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.penalties import factor_penalties, fold_in_penalties
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.sgd import randomise
from fastrev.models.factorization.shrinkage import Shrinkage
from fastrev.models.factorization.topic_start import first_topics
from fastrev.models.factorization.topics import centred_logs, row_means, softmax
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
    _optimiser: LBFGS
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

        vocabulary, spans = training.words(vocabulary_size)
        self._words = vocabulary.words
        self._bags = DocumentBags(
            spans, training.ids[document_side], training.sizes[document_side], training.team
        )
        self._ridge = ridge_biases(training, bias_l2, bias_l2)
        self._phi = np.ones((len(vocabulary), n_topics), np.float32)  # a column for each topic
        self._factors = Factors.zeros(
            training.sizes, n_topics, penalties=fold_in_penalties(training, self._ridge, l2)
        )

    def _start_from_ridge(
        self, penalties: Sequence[Float32s | Float64s], *, anchored: bool
    ) -> None:
        """Set up the objective, and a point with the ridge solution's biases and no factors."""
        self._objective = Objective(
            self._training,
            self._document_side,
            self._n_topics,
            penalties,
            self._ridge.penalties,
            anchored=anchored,
        )
        self._point = self._objective.zeros()
        self._optimiser = LBFGS(len(self._point.vector), self._objective.crew)
        for side in SIDES:
            self._point.biases[side][:] = self._ridge.biases[side]

    def _topic_draws(self, logits: Float32s) -> TopicDraws:
        """The job of drawing each word's topic in proportion to theta * phi."""
        seed = kernel_seed(self._rng)
        return TopicDraws(self._bags, softmax(logits), self._phi, seed, self._training.team.size)

    def _count_topics(self, draws: TopicDraws) -> Float32s:
        """Set phi from finished draws, and return the documents' counts."""
        by_document, by_word = draws.counts()
        # Given the counts, phi has a closed-form optimum.
        self._phi = by_word.astype(np.float32) + WORD_PSEUDO_COUNT
        self._phi /= np.einsum("wk->k", self._phi)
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
        penalties = factor_penalties(self._training, self._l2, self._ridge.noise)
        self._start_from_ridge(penalties, anchored=False)
        # Random shares part the topics in the first round; equal ones would take dozens.
        logits = self._point.factors[self._document_side]
        logits[:] = self._rng.standard_normal(logits.shape, np.float32)

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, TopicFactors]:
        """Run one round of sampling and L-BFGS."""
        draws = self._topic_draws(self._point.factors[self._document_side])
        run_job(draws, self._training.team)
        self._objective.weighted_counts[:] = self._text_weight * self._count_topics(draws)
        preconditioner = self._objective.preconditioner(self._point)
        self._optimiser.minimise(
            self._objective, self._point.vector, preconditioner.vector, self._lbfgs_iterations
        )
        return self._mse, TopicFactors.extending(
            self._papers_factors(), words=self._words, phi=self._phi.T, kappa=self._point.kappa
        )


class AnchoredTrainer(HFTTrainer):
    """The objective in which the topic logits give the factors' anchors.

    L-BFGS sees the ratings and the penalties alone, so the objective's own kappa stays at 1. Nor
    do the next epoch's draws depend on it, so the other threads make those meanwhile.
    """

    def initialize(self) -> None:
        """Start from ridge biases, spectral topics, and small random factors."""
        training = self._training
        self._shrinkage = Shrinkage(training, self._ridge, self._n_topics)
        self._anchor_scale = AnchorScale(training, self._document_side, self._ridge)
        self._start_from_ridge(self._shrinkage.edges, anchored=True)
        for side in SIDES:
            randomise(self._point.factors[side], self._rng)
        with one_blas_thread():
            logits, self._phi = first_topics(training, self._bags, self._n_topics)
        self._draws = self._topic_draws(logits)
        run_job(self._draws, training.team)

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, TopicFactors]:
        """Count the topics that were drawn, set the logits and so the anchors, and run L-BFGS."""
        counts = self._count_topics(self._draws)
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
            logits = centred + centre
            anchors = centred / self._kappa if self._text_weight else np.zeros_like(centred)
            if epoch == 0:
                gamma += anchors
            next_logits = logits if epoch + 1 < n_epochs else None
            self._objective.crew.lead(lambda: self._fit_while_drawing(anchors, next_logits))
        return self._mse, TopicFactors.extending(
            self._papers_factors(),
            words=self._words,
            phi=self._phi.T,
            kappa=self._kappa,
            logits=logits,
            centre=centre,
        )

    def _fit_while_drawing(self, anchors: Float32s, next_logits: Float32s | None) -> None:
        """Fit the ratings, and draw the topics of the next epoch if there is one."""
        crew = self._objective.crew
        if next_logits is not None:
            self._draws = self._topic_draws(next_logits)
            crew.start(self._draws)
        self._fit_ratings(anchors)
        crew.finish()

    def _fit_ratings(self, anchors: Float32s) -> None:
        """Run L-BFGS with the documents' factors drawn to their anchors, and adapt lambda."""
        shrinkage = self._shrinkage
        centres = list(shrinkage.spared)
        centres[self._document_side] = centres[self._document_side] + anchors
        for side in SIDES:
            np.multiply(centres[side], shrinkage.penalties(side), out=self._objective.pulls[side])
        self._objective.penalty_scale = shrinkage.deviation
        preconditioner = self._objective.preconditioner(self._point)
        self._optimiser.minimise(
            self._objective, self._point.vector, preconditioner.vector, self._lbfgs_iterations
        )
        offsets = list(self._point.factors)
        offsets[self._document_side] = offsets[self._document_side] - anchors
        shrinkage.follow(offsets, self._mse)


def logits_of(counts: NDArray[Any], centre: Float32s) -> NDArray[Any]:
    """The logits of topic counts that include the pseudo-counts. No words give `centre`."""
    pseudo_share = DOCUMENT_PSEUDO_COUNT / row_means(counts)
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
