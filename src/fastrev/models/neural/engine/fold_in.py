"""Adds users and items to a trained network, whose other weights stay as they are."""

import numpy as np
import torch
from torch import Tensor, nn

from fastrev.core.fold_in import FoldInData
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.neural.engine.corpus import ReviewCorpus
from fastrev.models.neural.engine.runtime import computing
from fastrev.models.neural.engine.weights import NeuralWeights
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.embeddings import IdEmbeddings

_BIAS_ROUNDS = 2
_ADAGRAD_STEPS = 40
_ADAGRAD_RATE = 0.05
_ADAGRAD_EPSILON = 1e-12
_VECTOR_PENALTY = 20.0


def fold_in(fitted: NeuralWeights, new: FoldInData) -> NeuralWeights:
    """New weights, in which the new ids are encoded from their text and have biases and vectors."""
    known_encodings = fitted.encoded()
    weights = fitted.copy()
    network = weights.network
    with computing(new.team):
        network.grow(new.sizes)
        if weights.corpora:
            weights.corpora = [_with_new_text(weights, new, side) for side in SIDES]
        _encode_new_ids(weights, known_encodings, new)
        if network.biases is not None:
            _solve_biases(network.biases, weights, new)
        if network.id_vectors is not None:
            _learn_vectors(network.id_vectors, weights, new)
            _encode_new_ids(weights, known_encodings, new)
        weights.encodings = network.with_new_rows(new, weights.encoded())
    return weights


def _with_new_text(weights: NeuralWeights, new: FoldInData, side: int) -> ReviewCorpus:
    """One side's corpus with the reviews of its new ids. A known id's text stays as it is."""
    corpus = weights.corpora[side]
    new_ids = new.new_ids(side)
    if not new_ids.n_ids:
        return corpus
    added, _ = ReviewCorpus.build(
        new.spans(weights.vocabulary, new_ids.rows),
        row_ids=new_ids.row_ids,
        other_ids=new_ids.other_ids,
        twin_groups=new.reviews.twin_groups[new_ids.rows],
        n_ids=new_ids.n_ids,
        limits=corpus.limits,
    )
    return corpus.joined(added.to(weights.device))


def _encode_new_ids(weights: NeuralWeights, known_encodings: list[Tensor], new: FoldInData) -> None:
    encodings = list(known_encodings)
    for side in SIDES:
        if new.n_new(side):
            encodings[side] = weights.network.encode_added(side, weights.corpora, encodings[side])
    weights.encodings = encodings


def _solve_biases(biases: Biases, weights: NeuralWeights, new: FoldInData) -> None:
    """Set each new id's bias to (the sum of its residuals) / (their number + lambda)."""
    for new_ids in new.alternate(_BIAS_ROUNDS):
        new_biases = biases.of_side(new_ids.side)[new_ids.first :]
        new_biases.zero_()
        scores = weights.score(new.ids[USERS][new_ids.rows], new.ids[ITEMS][new_ids.rows])
        sums = np.bincount(new_ids.row_ids, new_ids.ratings - scores)
        counts = np.bincount(new_ids.row_ids)
        penalty = float(biases.ridge_penalties[new_ids.side])
        new_biases.copy_(torch.from_numpy(sums / (counts + penalty)))


def _learn_vectors(id_vectors: IdEmbeddings, weights: NeuralWeights, new: FoldInData) -> None:
    """Minimise sum (r - r_hat)^2 + penalty * sum |vector|^2 over the new ids' vectors, by Adagrad.

    An id's vector is added to the last columns of its encoding, so no text is read again.
    """
    network = weights.network
    ids = [torch.from_numpy(side_ids).to(weights.device).long() for side_ids in new.ids]
    encodings = [weights.encoded()[side][ids[side]] for side in SIDES]
    targets = torch.from_numpy(new.ratings).to(weights.device)
    if network.biases is not None:
        targets = targets - network.biases(ids[USERS], ids[ITEMS])

    new_rows = [id_vectors[side].weight[new.known[side] : -1] for side in SIDES]
    vectors = [torch.zeros_like(rows, requires_grad=True) for rows in new_rows]
    squared_gradients = [torch.full_like(rows, _ADAGRAD_EPSILON) for rows in new_rows]
    # Each row's place among the new vectors, or -1 if its id is not new.
    places = [(ids[side] - new.known[side]).clamp(min=-1) for side in SIDES]
    for _ in range(_ADAGRAD_STEPS):
        with torch.enable_grad():
            users = _with_vectors(encodings[USERS], vectors[USERS], places[USERS])
            items = _with_vectors(encodings[ITEMS], vectors[ITEMS], places[ITEMS])
            squared_error = (network.rate(users, items) - targets).square().sum()
            squared_norm = vectors[USERS].square().sum() + vectors[ITEMS].square().sum()
            loss = squared_error + _VECTOR_PENALTY * squared_norm
        for side, gradient in enumerate(torch.autograd.grad(loss, vectors)):
            squared_gradients[side].addcmul_(gradient, gradient)
            vectors[side].addcdiv_(gradient, squared_gradients[side].sqrt(), value=-_ADAGRAD_RATE)
    for side in SIDES:
        new_rows[side].copy_(vectors[side])


def _with_vectors(encodings: Tensor, vectors: Tensor, places: Tensor) -> Tensor:
    """Add vectors[places] to the last columns of the encodings. A place of -1 adds nothing."""
    n_other_columns = encodings.shape[1] - vectors.shape[1]
    widened = nn.functional.pad(vectors, (n_other_columns, 0, 0, 1))
    return encodings + widened[places]
