"""The training loop that all the neural models share."""

import numpy as np
import torch

from fastrev.core.training import SIDES, Epochs, Training, kernel_seed
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.neural.corpus import FIRST_WORD, Limits, Query, Shelf, shelve
from fastrev.models.neural.models import NeuralModel, TextModel
from fastrev.models.neural.network import Batch, Biases
from fastrev.models.neural.runtime import computing, resolve_device, seeded
from fastrev.models.neural.tables import Adam, Table
from fastrev.models.neural.text_layers import REMEMBERED_TEXTS, Standardiser
from fastrev.models.neural.weights import NeuralWeights, unpacked
from fastrev.models.neural.word_vectors import word_vectors

# With so few rows, the running averages would reach back to the filters' first, fast-moving steps.
_FEW_ROWS = 5 * REMEMBERED_TEXTS


def _start_from_ridge(biases: Biases, training: Training) -> None:
    """Adam would need dozens of epochs to move a rare id's bias as far as it belongs."""
    ridge = ridge_biases(training, None, None)
    biases.ridge[:] = torch.tensor(ridge.penalties)
    for side in SIDES:
        penalties = ridge.penalties[side] / training.grid.counts[side]
        biases.get_buffer(f"values.{side}.weight")[1:, 0] = torch.from_numpy(ridge.biases[side])
        biases.get_buffer(f"penalties.{side}.weight")[1:, 0] = torch.from_numpy(penalties)


class Trainer:
    """Holds the network and all the training rows on the device. Use it inside `computing`."""

    def __init__(self, model: NeuralModel, training: Training) -> None:
        self.device = device = resolve_device(model.device)
        self.words, table = np.zeros(0, object), None
        if isinstance(model, TextModel):
            vocabulary, vectors = word_vectors(
                model, training.given or training.reviews, training.seed
            )
            self.words = vocabulary.words
            weight = torch.from_numpy(np.pad(vectors, ((FIRST_WORD, 0), (0, 0))))
            table = Table(weight, trainable=model.train_word_vectors)
        with seeded(kernel_seed(training.rng("network")), torch.device("cpu")):
            self.network = network = model.network_class()(model, training.sizes, table)
        if network.biases is not None:
            _start_from_ridge(network.biases, training)
        network.to(device)
        self.optimiser = Adam(network, model.learning_rate, model.l2, network.most_gradient_norm)

        self.ids = [torch.from_numpy(ids).to(device).long() + 1 for ids in training.ids]
        self.ratings = torch.from_numpy(training.ratings).to(device)
        self.shelves: list[Shelf] = []
        self.holes = [Query.whole(ids).holes for ids in self.ids]
        self.own_reviews: Shelf | None = None
        if network.limits is None:
            return
        assert training.reviews.text_column is not None
        spans, groups = vocabulary.spans(training.reviews.text_column), training.reviews.twin_groups
        for side in SIDES:
            owners, partners = training.ids[side], training.ids[1 - side]
            shelf, holes = shelve(
                spans, owners, partners, groups, training.sizes[side], network.limits
            )
            self.shelves.append(shelf.to(device))
            self.holes[side] = holes.to(device)
        if network.reads_own_review:
            rows = np.arange(len(groups), dtype=np.int32)
            limits = Limits(network.limits.review_length, None)
            self.own_reviews = shelve(spans, rows, rows, groups, len(rows), limits)[0].to(device)

    def batch(self, rows: torch.Tensor) -> Batch:
        queries = [Query(self.ids[side][rows], self.holes[side][rows]) for side in SIDES]
        own = self.own_reviews.documents(Query.whole(rows + 1)) if self.own_reviews else None
        return Batch(queries, self.ratings[rows], own)

    def epoch(self, order: torch.Tensor, batch_size: int) -> float:
        total = torch.zeros((), device=self.device)
        self.network.train()
        for rows in order.to(self.device).split(batch_size):
            loss, error = self.network.losses(self.shelves, self.batch(rows))
            torch.autograd.backward(loss)
            self.optimiser.step()
            total += error.detach() * len(rows)
        if len(order) <= _FEW_ROWS:
            self._settle_averages(order.to(self.device), batch_size)
        self.network.eval()
        return float(total) / len(order)

    @torch.no_grad()
    def _settle_averages(self, order: torch.Tensor, batch_size: int) -> None:
        """Take the features' averages afresh, under the weights that will predict."""
        standardisers = [x for x in self.network.modules() if isinstance(x, Standardiser)]
        for standardiser in standardisers:
            standardiser.seen.zero_()
        for rows in order[:REMEMBERED_TEXTS].split(batch_size) if standardisers else ():
            self.network.losses(self.shelves, self.batch(rows))


def train(model: NeuralModel, training: Training) -> Epochs:
    with computing(training.team):
        trainer = Trainer(model, training)
    rng = training.rng("batches")
    for _ in range(model.epochs):
        order = torch.from_numpy(rng.permutation(len(training.ratings)))
        with computing(training.team, training=True), seeded(kernel_seed(rng), trainer.device):
            error = trainer.epoch(order, model.batch_size)
        yield error, NeuralWeights(trainer.network, trainer.shelves, trainer.words, model.n_threads)
    unpacked(trainer.network)
