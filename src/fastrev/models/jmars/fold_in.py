"""Adds new ids to JMARS: aspect logits from their words, then factors and biases from ratings."""

import dataclasses

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.fold_in import FoldInData, NewIds
from fastrev.core.training import ITEMS, USERS, other_side
from fastrev.data.text.bags import row_sums, word_counts
from fastrev.models.factorization.fold_in import solve_rows
from fastrev.models.jmars.weights import AspectWeights, zeros_with_unknown
from fastrev.models.jmars.word_counts import WITH_ASPECT, WordCounts

_ROUNDS = 2
# Added to each aspect's mentions, so that an id with little text keeps logits near zero.
_PSEUDO_MENTIONS = 2.0


def folded_in(known: AspectWeights, data: FoldInData) -> AspectWeights:
    """New weights, with rows for the new ids after those of the known ones."""
    parameters = zeros_with_unknown(
        data.sizes, known.parameters.n_factors, known.parameters.n_aspects
    )
    parameters.copy_from(known.parameters, data.known)
    weights = dataclasses.replace(known, parameters=parameters)

    mentions = _aspect_mentions(weights.counts, data)
    for new in data.alternate(1):
        _set_logits(weights, data, new, mentions[new.rows])

    # With theta fixed, r_hat = beta_u + beta_i + sum_k scales_k * gamma_uk * gamma_ik.
    scales = 1 + weights.theta(*data.ids) @ parameters.scale_offsets
    for new in data.alternate(_ROUNDS):
        _set_factors_and_biases(weights, new, scales[new.rows])
    return weights


def _aspect_mentions(counts: WordCounts, data: FoldInData) -> Float64s:
    """Each review's tokens by aspect, if every word divides among them as it did in training."""
    aspect_given_word = counts.by_state[:, WITH_ASPECT].sum(axis=0) / counts.totals
    mentions: Float64s = word_counts(data.spans(counts.words), data.team) @ aspect_given_word.T
    return mentions


def _set_logits(weights: AspectWeights, data: FoldInData, new: NewIds, mentions: Float64s) -> None:
    """Set each logit to the log of the id's mentions over those expected with logits of zero."""
    theta = weights.theta(data.ids[USERS][new.rows], data.ids[ITEMS][new.rows])
    expected_mentions = theta * mentions.sum(axis=1, keepdims=True)
    found = row_sums(new.row_ids, new.n_ids, mentions) + _PSEUDO_MENTIONS
    expected = row_sums(new.row_ids, new.n_ids, expected_mentions) + _PSEUDO_MENTIONS
    weights.logits(new.side)[new.first :] = np.log(found / expected)


def _set_factors_and_biases(weights: AspectWeights, new: NewIds, scales: Float32s) -> None:
    """Solve the ridge regression on each new id's ratings."""
    other = other_side(new.side)
    targets = new.ratings - weights.biases(other)[new.other_ids]
    factors, biases = solve_rows(
        new.row_ids,
        features=weights.factors(other)[new.other_ids] * scales,
        targets=targets.astype(np.float64),
        penalties=weights.penalties[new.side],
    )
    weights.factors(new.side)[new.first :] = factors
    weights.biases(new.side)[new.first :] = biases
