"""What the text of new users and items says of their factors in TopicMF."""

import numpy as np

from fastrev._kernels.models.topicmf import ReviewWords
from fastrev.core.fold_in import FoldInData, NewIds
from fastrev.core.training import SIDES, USERS
from fastrev.data.text.bags import weighted, word_counts
from fastrev.models.factorization.anchors import anchor_prior
from fastrev.models.factorization.fold_in import Prior, PriorOf
from fastrev.models.topic_mf.weights import PaddedTopics, ReviewTopicFactors

# Of the quadratic that stands in for the text's term. A larger one makes each round's step shorter.
_CURVATURE = 20.0


def text_prior(
    new: FoldInData, weights: ReviewTopicFactors, *, text_weight: float, tfidf: bool
) -> PriorOf:
    """What the text says of the new ids' factors in each round.

    The text's term is not quadratic, so each round takes one gradient step on it. With anchors, the
    step is written to the topic factors in `weights`, and the prior draws new items to their
    anchors. Without them, the prior is centred on the step, which makes it a proximal one.
    """
    counts = word_counts(new.spans(weights.words), new.team)
    word_vectors = weighted(counts, weights.word_weights, new.team, to_sum=not tfidf)
    topics = PaddedTopics.of(weights.phi.T)

    # The kernel moves both sides, so it works on copies of the rows that these reviews use.
    used_ids = []
    ids_in_copies = []
    for side in SIDES:
        distinct, positions = np.unique(new.ids[side], return_inverse=True)
        used_ids.append(distinct)
        ids_in_copies.append(positions.astype(np.int32))

    def prior_of(new_ids: NewIds) -> Prior | None:
        copies = [weights.topic_factors.rows[side][used_ids[side]] for side in SIDES]
        reviews = ReviewWords(
            word_vectors, ids_in_copies, copies, weights.n_factors, weights.multiplicative
        )
        reviews.step(
            new_ids.rows,
            phi=topics.phi,
            gram=topics.gram,
            kappa=weights.kappa.tolist(),
            rate=text_weight / 2 / _CURVATURE,
        )
        # The copies are sorted by id, so the new ids come last.
        stepped = copies[new_ids.side][-new_ids.n_ids :, : weights.n_factors]
        if weights.anchors:
            weights.topic_factors.factors(new_ids.side)[new_ids.first :] = stepped
            if new_ids.side == USERS:
                return None
            return anchor_prior(new_ids, weights.penalties, weights.anchors.of_items(new_ids.first))
        return Prior(pull=_CURVATURE * stepped.astype(float), curvature=_CURVATURE)

    return prior_of
