"""Rates a pair that has one unknown id from the vectors of the other id's reviews.

A ridge bias b pulls an id with n ratings towards zero, with the weight s = lambda / (n + lambda).
Its reviews tell where it should be pulled instead, so such a pair's score is

    b + s * w . [the mean of the id's reviews' vectors; b]

Each side's w comes from ridge regression, in which a review's rating is predicted from the id's
other reviews. The penalty is chosen on ids that are held out, and may be so large that w is zero.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from fastrev._utils.arrays import Float32s, Float64s, Int64s
from fastrev.core.model_file import prefixed
from fastrev.core.training import SIDES, other_side
from fastrev.data.ids import UNKNOWN
from fastrev.models.neural.engine.graph import ReviewGraph
from fastrev.models.neural.engine.hiding import distinct_reviews
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.embeddings import Entries, IdEmbeddings

_N_FOLDS = 5
_PENALTIES = np.geomspace(1e-3, 1e3, 13)  # for features whose squares sum to 1


class KnownSide(nn.Module):
    """What the reviews add to an id's bias when the pair's other id is unknown.

    Attributes
    ----------
    slopes : Tensor of shape (2, width + 1)
        w for each side.
    corrections : IdEmbeddings
        s * w . [...] for each id, in tables of width 1.
    """

    slopes: Tensor

    def __init__(self, sizes: Sequence[int], width: int) -> None:
        super().__init__()
        self.register_buffer("slopes", torch.zeros(len(SIDES), width + 1))
        zeros = [torch.zeros(n_ids + 1, 1) for n_ids in sizes]
        self.corrections = IdEmbeddings(*zeros, trainable=False)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        """The known id's correction, or zero for a pair in which neither id is unknown."""
        of_users: Tensor = self.corrections.users(users)[:, 0] * (items == UNKNOWN)
        of_items: Tensor = self.corrections.items(items)[:, 0] * (users == UNKNOWN)
        return of_users + of_items

    def learn(self, graph: ReviewGraph, biases: Biases) -> None:
        """Fit w to a training graph on the CPU, and set the corrections of all its ids."""
        ends = graph.users, graph.items
        for side in SIDES:
            other = other_side(side)
            residuals = graph.ratings - biases.of_side(other)[ends[other]]
            ids = ends[side].numpy()
            rows = distinct_reviews(ids, graph.twin_groups.numpy())
            slopes = _fitted_slopes(
                ids[rows],
                graph.vectors.numpy()[rows],
                residuals.numpy()[rows],
                float(biases.ridge_penalties[side]),
            )
            self.slopes[side] = torch.from_numpy(slopes)
        self.read(graph, biases, first_ids=(0, 0))

    def read(self, graph: ReviewGraph, biases: Biases, first_ids: Sequence[int]) -> None:
        """Set the corrections of the graph's users and items, from these ids on."""
        for side, ends in enumerate([graph.users, graph.items]):
            ids = ends.cpu().numpy()
            features = _features(
                _sums_by_id(ids, graph.vectors.cpu().numpy()),
                biases.of_side(side).cpu().numpy(),
                np.bincount(ids),
                float(biases.ridge_penalties[side]),
            )
            corrections = torch.from_numpy(features) @ self.slopes[side].cpu()
            first = first_ids[side]
            self.corrections[side].weight[first:-1, 0] = corrections[first:]

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {"slopes": self.slopes, **prefixed("corrections", self.corrections.stored())}


def _sums_by_id(ids: Int64s, vectors: Float32s) -> Float32s:
    ones = np.ones(len(ids), np.float32)
    sums: Float32s = sparse.csr_array((ones, (ids, np.arange(len(ids))))) @ vectors
    return sums


def _features(
    vector_sums: Float32s, biases: Float32s | Float64s, counts: Int64s, penalty: float
) -> Float32s:
    """s * [the mean vector; b], with a row for each id."""
    features = np.column_stack([vector_sums, biases.astype(np.float32)])
    features[:, :-1] /= np.maximum(counts, 1)[:, None]
    features *= (penalty / (counts + penalty))[:, None]
    return features


def _fitted_slopes(ids: Int64s, vectors: Float32s, residuals: Float32s, penalty: float) -> Float64s:
    """w, from one side's distinct reviews. Each is left out of its own features and bias."""
    n_others = np.bincount(ids)[ids] - 1
    biases = (np.bincount(ids, residuals)[ids] - residuals) / (n_others + penalty)
    features = _features(_sums_by_id(ids, vectors)[ids] - vectors, biases, n_others, penalty)
    targets = (residuals - biases).astype(np.float64)
    return _cross_validated_ridge(features, targets, folds=ids % _N_FOLDS)


def _cross_validated_ridge(features: Float32s, targets: Float64s, folds: Int64s) -> Float64s:
    """Ridge regression's slopes under the best penalty, or zeros if none does better than those."""
    width = features.shape[1]
    grams = np.zeros((_N_FOLDS, width, width))
    moments = np.zeros((_N_FOLDS, width))
    for fold in range(_N_FOLDS):
        part = torch.from_numpy(features[folds == fold]).double()
        grams[fold] = (part.T @ part).numpy()
        moments[fold] = (part.T @ torch.from_numpy(targets[folds == fold])).numpy()
    gram = grams.sum(0)
    moment = moments.sum(0)
    scales = np.diag(np.where(gram.diagonal() > 0, gram.diagonal(), 1))

    best = np.zeros(width)
    best_gain = 0.0
    for penalty in _PENALTIES:
        gain = 0.0
        for held_gram, held_moment in zip(grams, moments, strict=True):
            slopes = _solved(gram - held_gram + penalty * scales, moment - held_moment)
            gain += float(slopes @ (2 * held_moment - held_gram @ slopes))
        if gain > best_gain:
            best = _solved(gram + penalty * scales, moment)
            best_gain = gain
    return best


def _solved(matrix: Float64s, right: Float64s) -> Float64s:
    """PyTorch runs on one thread here and NumPy may not, which could change the rounding."""
    solution: Float64s = torch.linalg.solve(torch.tensor(matrix), torch.tensor(right)).numpy()
    return solution
