"""What reviews that come after a fit say of HFT's factors, under the topics that it has learned."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.spans import Spans
from fastrev._kernels.text.topics import sample_topics
from fastrev._utils.arrays import Float64s, Int32s
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import kernel_seed
from fastrev.core.update import UpdateData
from fastrev.models.factorization.anchors import anchor_prior
from fastrev.models.factorization.fold_in import Prior, PriorOf
from fastrev.models.factorization.topics import centred_logs, softmax
from fastrev.models.factorization.update import MovingIds, StepPriorOf
from fastrev.models.hft.trainer import DOCUMENT_PSEUDO_COUNT, logits_of
from fastrev.models.hft.weights import TopicFactors

_FOLD_IN_SWEEPS = 20
# An update takes the mean of some sweeps' counts, once the first have been dropped.
_SWEEPS_DROPPED = 2
_SWEEPS_AVERAGED = 6
# Stands in for the length of the earlier reviews, in an update that has no text to go by.
_USUAL_WORDS_A_REVIEW = 50


@dataclasses.dataclass(frozen=True, eq=False)
class FurtherText:
    """Gives the priors for `fold_in` and `update`, and writes any logits that the weights have.

    Attributes
    ----------
    weights : TopicFactors
        They already have rows for the new ids.
    side : int
        The side with the documents.
    text_weight : float
        mu.
    """

    weights: TopicFactors
    side: int
    text_weight: float

    def fold_in_prior(self, new: FoldInData) -> PriorOf:
        """The new documents' anchors, or else the text's term about the factors that fit it."""
        weights = self.weights
        documents = new.new_ids(self.side)
        spans = new.spans(weights.words, documents.rows)
        nothing = np.zeros((documents.n_ids, weights.n_factors))
        sweeps = self._sampled_counts(new, spans, documents.row_ids, nothing)
        counts = next(itertools.islice(sweeps, _FOLD_IN_SWEEPS - 1, None))
        if weights.logits is None or weights.centre is None:
            prior = self._toward(centred_logs(counts), counts)
        else:
            logits = logits_of(counts, weights.centre)
            weights.logits[documents.first :] = logits
            prior = anchor_prior(documents, weights.penalties, self._anchors(logits))
        return lambda ids: prior if ids.side == self.side else None

    def step_prior(self, new: UpdateData) -> StepPriorOf:
        """The same for a new document. A known one follows its new words.

        The earlier counts are not kept. They are taken as theta times the earlier reviews' words.
        """

        def prior_of(moving: MovingIds) -> Prior | None:
            if moving.side != self.side:
                return None
            rows = np.flatnonzero(new.is_fresh)
            spans = new.spans(self.weights.words, rows)
            words_a_review = spans.lengths.mean() if spans.lengths.any() else _USUAL_WORDS_A_REVIEW
            theta = softmax(self.weights.topic_logits(self.side, moving.ids))
            earlier = theta * (words_a_review * moving.n_earlier)[:, None]
            sweeps = self._sampled_counts(new, spans, moving.row_ids[rows], earlier)
            kept = itertools.islice(sweeps, _SWEEPS_DROPPED, _SWEEPS_DROPPED + _SWEEPS_AVERAGED)
            counts = functools.reduce(np.add, kept) / _SWEEPS_AVERAGED
            added = counts - earlier - DOCUMENT_PSEUDO_COUNT
            surprise = added - theta * added.sum(axis=1, keepdims=True)
            if self.weights.logits is None:
                return self._tied_step(moving, counts, surprise) if self.text_weight else None
            return self._anchored_step(moving, counts, surprise)

        return prior_of

    def _tied_step(self, moving: MovingIds, counts: Float64s, surprise: Float64s) -> Prior:
        """`surprise` is the new words' counts less those that theta expects, and the gradient."""
        step = surprise / counts.mean(axis=1, keepdims=True)
        is_new = moving.n_earlier == 0
        step[is_new] = centred_logs(counts[is_new])
        return self._toward(step, counts)

    def _anchored_step(self, moving: MovingIds, counts: Float64s, surprise: Float64s) -> Prior:
        """Move the logits. The pull on the factors is the change in lambda times the anchor."""
        weights = self.weights
        assert weights.logits is not None
        assert weights.centre is not None
        before = weights.topic_logits(self.side, moving.ids)
        after = before + centred_logs(counts) - centred_logs(counts - surprise)
        is_new = moving.n_earlier == 0
        after[is_new] = logits_of(counts[is_new], weights.centre)
        weights.logits[moving.ids] = after

        on_factors = weights.penalties[self.side].on_factors
        pull = on_factors(moving.n_ratings)[:, None] * self._anchors(after)
        pull -= on_factors(moving.n_earlier)[:, None] * self._anchors(before)
        return Prior(pull)

    def _anchors(self, logits: Float64s) -> Float64s:
        return self.weights.anchors(logits) if self.text_weight else np.zeros_like(logits)

    def _toward(self, logits: Float64s, counts: Float64s) -> Prior:
        """A term that draws kappa times the factors to these logits, as so many words would."""
        kappa = self.weights.kappa
        curvature = self.text_weight * kappa**2 * counts.mean(axis=1) / 2
        return Prior(pull=curvature[:, None] * logits / kappa, curvature=curvature)

    def _sampled_counts(
        self, new: FoldInData, spans: Spans, documents: Int32s, earlier: Float64s
    ) -> Iterator[Float64s]:
        """After each Gibbs sweep under the known phi, the earlier topic counts plus some texts'."""
        bags = DocumentBags(spans, documents, len(earlier), new.team)
        rng = new.rng("topics")
        counts = earlier + 1
        while True:
            seed = kernel_seed(rng)
            by_document, _ = sample_topics(bags, counts, self.weights.phi.T, seed, new.team)
            counts = earlier + by_document + DOCUMENT_PSEUDO_COUNT
            yield counts
