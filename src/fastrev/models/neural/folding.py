"""Adds users and items to a trained network, whose other weights stay as they are."""

import numpy as np
import torch
from torch import Tensor

from fastrev.core.fold_in import FoldInData
from fastrev.core.training import SIDES
from fastrev.models.neural.corpus import shelve
from fastrev.models.neural.network import Network
from fastrev.models.neural.runtime import computing
from fastrev.models.neural.tables import Table
from fastrev.models.neural.weights import NeuralWeights

_STEPS, _RATE, _VECTOR_PENALTY = 40, 0.05, 20.0


def _grow_tables(network: Network, new: FoldInData) -> None:
    network.sizes = new.sizes
    for name, table in network.named_modules():
        if isinstance(table, Table) and name != "words":
            table.weight = torch.nn.functional.pad(
                table.weight, (0, 0, 0, new.n_new(int(name[-1])))
            )


def _encode(weights: NeuralWeights, known: list[Tensor], new: FoldInData) -> None:
    weights.encodings = [
        torch.cat([known[s], weights.network.encode_all(s, weights.shelves, new.known[s] + 1)])
        if new.n_new(s)
        else known[s]
        for s in SIDES
    ]


def _solve_biases(weights: NeuralWeights, new: FoldInData) -> None:
    assert weights.network.biases is not None
    for new_ids in new.alternate(2):
        side, rows, owners = new_ids.side, new_ids.rows, new_ids.row_ids
        biases = weights.network.biases.get_buffer(f"values.{side}.weight")[
            new.known[side] + 1 :, 0
        ]
        biases.zero_()
        residuals = new.ratings[rows] - weights.score(*(ids[rows] for ids in new.ids))
        solved = np.bincount(owners, residuals) / (
            np.bincount(owners) + float(weights.network.biases.ridge[side])
        )
        biases.copy_(torch.from_numpy(solved))


def _learn_vectors(weights: NeuralWeights, new: FoldInData) -> None:
    """An id's vector is added to the last columns of its encoding, so no text is read again."""
    network, device = weights.network, weights.device
    ids = [torch.from_numpy(x).to(device).long() + 1 for x in new.ids]
    encoded = [weights.encoded()[side][ids[side]] for side in SIDES]
    tables = [network.get_buffer(f"ids.{side}.weight")[new.known[side] + 1 :] for side in SIDES]
    targets = torch.from_numpy(new.ratings).to(device)
    if network.biases is not None:
        targets = targets - network.biases(*ids)[0]
    vectors = [torch.zeros_like(table, requires_grad=True) for table in tables]
    squares = [torch.full_like(table, 1e-12) for table in tables]
    with torch.enable_grad():
        for _ in range(_STEPS):
            sides = [
                base
                + torch.nn.functional.pad(x, (base.shape[1] - x.shape[1], 0, 1, 0))[
                    (at - n).clamp(min=0)
                ]
                for base, x, at, n in zip(encoded, vectors, ids, new.known, strict=True)
            ]
            loss = (network.rate(*sides) - targets).square().sum()
            loss = loss + _VECTOR_PENALTY * sum(x.square().sum() for x in vectors)
            for x, square, slope in zip(
                vectors, squares, torch.autograd.grad(loss, vectors), strict=True
            ):
                x.data.addcdiv_(
                    slope, square.addcmul_(slope, slope).sqrt(), value=-_RATE
                )  # Adagrad
    for table, learned in zip(tables, vectors, strict=True):
        table.copy_(learned)


def fold_in(fitted: NeuralWeights, new: FoldInData) -> NeuralWeights:
    known, weights = fitted.encoded(), fitted.copy()
    network, weights.shelves = weights.network, list(weights.shelves)
    with computing(new.team):
        _grow_tables(network, new)
        for side in SIDES:
            rows, owners = new.new_ids(side).rows, new.new_ids(side).row_ids
            if network.limits and len(rows):
                spans, groups = new.spans(weights.words, rows), new.reviews.twin_groups[rows]
                shelf, _ = shelve(
                    spans, owners, new.ids[1 - side][rows], groups, new.n_new(side), network.limits
                )
                weights.shelves[side] = weights.shelves[side].joined(shelf.to(weights.device))
        _encode(weights, known, new)
        if network.biases is not None:
            _solve_biases(weights, new)
        if getattr(network, "ids", None):
            _learn_vectors(weights, new)
            _encode(weights, known, new)
    return weights
