"""The training loop that all the neural models share."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fastrev._utils.arrays import Int64s, Strings
from fastrev.core.fitted import Epoch
from fastrev.core.training import SIDES, USERS, Epochs, Trainer, Training, kernel_seed, other_side
from fastrev.data.text.vocabulary import word_spans
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.neural.engine.corpus import FIRST_WORD, Query, ReviewCorpus
from fastrev.models.neural.engine.hiding import IdHider
from fastrev.models.neural.engine.losses import checked_losses, usual_losses
from fastrev.models.neural.engine.network import (
    Batch,
    Corpora,
    Losses,
    Network,
    NetworkBuilder,
    TrainingBatch,
)
from fastrev.models.neural.engine.optimiser import separate_parameters
from fastrev.models.neural.engine.runtime import CPU, computing, resolve_device, seeded
from fastrev.models.neural.engine.stepping import StepOptions, Stepper
from fastrev.models.neural.engine.text_options import Limits, TextLimits, TextOptions
from fastrev.models.neural.engine.weights import NeuralWeights
from fastrev.models.neural.engine.word_vectors import word_vectors
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.text_cnn import REMEMBERED_TEXTS, Standardiser

# With so few rows, the running averages would reach back to the filters' first, fast-moving steps.
_FEW_ROWS = 5 * REMEMBERED_TEXTS

FusedTraining = Callable[
    [Sequence[Tensor], Callable[[Tensor], Batch], Callable[[Tensor], Tensor], Stepper], float
]
"""Takes a step on each of some batches of rows, and returns the sum of the squared errors.

It is also given the functions that find the rows' `Batch` and their targets, and the optimiser.
"""


class NeuralTrainer(Trainer[NeuralWeights]):
    """Takes steps on shuffled batches, with the network and all the training rows on the device.

    `text` is None for a network that reads no tokens. `history` is the fit's own list, which has a
    line for each finished epoch. The other arguments are `TorchModel`'s settings and methods,
    where a `training_loss` of None leaves a `Network` to its own `losses`. `fuse` may offer a
    way to train the network on a CPU without autograd.

    Attributes
    ----------
    network : Network
        It is set by `initialize`, as the next two are.
    vocabulary : ndarray of shape (n_words,)
        The words.
    corpora : list of ReviewCorpus
        Each side's reviews.
    """

    def __init__(
        self,
        training: Training,
        *,
        build_network: NetworkBuilder,
        text: TextOptions | None,
        before_training: Callable[[nn.Module, Training], None],
        training_loss: Callable[[nn.Module, TrainingBatch], object] | None,
        fuse: Callable[[Network, Corpora], FusedTraining | None] | None,
        steps: StepOptions,
        history: Sequence[Epoch],
        batch_size: int | None,
        device: str,
        n_threads: int | None,
    ) -> None:
        self._training = training
        self._build_network = build_network
        self._text = text
        self._before_training = before_training
        self._training_loss = training_loss
        self._fuse = fuse
        self._steps = steps
        self._history = history
        self._batch_size = batch_size or len(training.ratings)
        self._device = resolve_device(device)
        self._n_threads = n_threads
        self._rng = training.rng("batches")

    def initialize(self) -> None:
        """Start from random weights, new word vectors, and the ridge solution for any biases."""
        training = self._training
        with computing(training.team):
            vocabulary, vectors = self._starting_word_vectors()
            network = self._new_network(vectors)
            if network.biases is not None:
                self._start_biases(network.biases)
            network.before_epochs()
            self._start(network, vocabulary)

    def run(self, n_epochs: int) -> Epochs:
        """Run the epochs, and leave the last one's weights as `copy` would, for a fit to keep."""
        yield from super().run(n_epochs)
        separate_parameters(self.network)

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, NeuralWeights]:
        """Visit every row once."""
        if epoch and self._history:
            self._stepper.after_epoch(self._history[epoch - 1])
        order = torch.from_numpy(self._next_order())
        seed = kernel_seed(self._rng)
        with computing(self._training.team, training=True), seeded(seed, self._device):
            mse = self.train_on(order.to(self._device))
        return mse, NeuralWeights(self.network, self.corpora, self.vocabulary, self._n_threads)

    def train_on(self, rows: Tensor) -> float:
        """Take a step on each batch of these rows, and return their MSE. Call it in `computing`."""
        self.network.train()
        batches = self._batches_of(rows)
        if self._fused is None:
            squared_error = self._train_by_autograd(batches)
        else:
            squared_error = self._fused(batches, self._shown_batch, self._targets, self._stepper)
        if len(rows) <= _FEW_ROWS:
            self._settle_averages(rows[:REMEMBERED_TEXTS])
        self.network.eval()
        return squared_error / len(rows)

    def step(self, rows: Tensor) -> Tensor:
        """Take one step by autograd, and return the sum of these rows' squared errors.

        On a device without kernels, fastrev's networks do the same operations for any rows of one
        number. Nothing passes to or from the host, and all that a step changes is changed in place.
        Only the first step may differ, since it fills caches and an optimiser's state.
        """
        losses = self._losses(rows)
        losses.total.backward()
        self._stepper.step()
        return losses.mse.detach() * len(rows)

    def batch(self, rows: Tensor) -> Batch:
        """The training rows at these positions."""
        queries = [Query(self._ids[side][rows], self._excluded[side][rows]) for side in SIDES]
        own_reviews = None
        if self._own_reviews is not None:
            own_reviews = self._own_reviews.documents(Query.whole(rows))
        return Batch(queries, self._targets(rows), own_reviews, rows)

    def _targets(self, rows: Tensor) -> Tensor:
        return self._ratings[rows]

    def _shown_batch(self, rows: Tensor) -> Batch:
        """These rows as the network is shown them, with some of the ids hidden."""
        batch = self.batch(rows)
        if self._hider is None:
            return batch
        return batch._replace(queries=self._hider.hide(batch.queries, rows))

    def _train_by_autograd(self, batches: Sequence[Tensor]) -> float:
        """Take a step on each batch, and return the sum of the squared errors."""
        squared_error = torch.zeros((), device=self._device)
        for rows in batches:
            squared_error += self.step(rows)
        return float(squared_error)

    def _next_order(self) -> Int64s:
        return self._rng.permutation(len(self._training.ratings))

    def _start_biases(self, biases: Biases) -> None:
        """Adam would need dozens of epochs to move a rare id's bias as far as it belongs."""
        ridge = ridge_biases(self._training, None, None)
        biases.set_values(ridge.biases)
        biases.set_penalties(ridge.penalties, self._training.grid.counts)

    def _losses(self, rows: Tensor) -> Losses:
        network = self.network
        module = network.as_built()
        batch = self._shown_batch(rows)
        if self._training_loss is None and module is network:
            return network.losses(self.corpora, batch)
        plain_batch = network.plain_batch(self.corpora, batch)
        return checked_losses((self._training_loss or usual_losses)(module, plain_batch))

    def _starting_word_vectors(self) -> tuple[Strings, Tensor | None]:
        """The vocabulary, and a vector for each token. Tokens before FIRST_WORD get zeros."""
        if self._text is None:
            return np.zeros(0, object), None
        # Rows that the model holds out itself are folded in later, so their words count too.
        reviews = self._training.given or self._training.reviews
        n_threads = self._training.team.size
        vocabulary, vectors = word_vectors(reviews, self._text, self._training.seed, n_threads)
        return vocabulary.words, torch.from_numpy(np.pad(vectors, ((FIRST_WORD, 0), (0, 0))))

    def _new_network(self, vectors: Tensor | None) -> Network:
        """It is built on the CPU, so that it starts from the same weights on every device."""
        with seeded(kernel_seed(self._training.rng("network")), CPU):
            network = self._build_network(vectors)
            self._before_training(network.as_built(), self._training)
            return network

    def _start(self, network: Network, vocabulary: Strings) -> None:
        """Put the network and the training rows on the device."""
        device = self._device
        self.network = network.to(device)
        self.vocabulary = vocabulary
        self._stepper = Stepper(network, self._steps)
        self._ids = [torch.from_numpy(ids).to(device).long() for ids in self._training.ids]
        self._ratings = torch.from_numpy(self._training.ratings).to(device)
        self._excluded = [Query.whole(ids).excluded for ids in self._ids]
        self._hider: IdHider | None = None
        if network.hide_ids:
            self._hider = IdHider(self._training, network.hide_ids, device)
        self._own_reviews: ReviewCorpus | None = None
        self.corpora: list[ReviewCorpus] = []
        if self._text is not None:
            self._gather_text(self._text.limits)
        self._fused: FusedTraining | None = None
        if self._fuse and uses_kernels(device):
            self._fused = self._fuse(network, self.corpora)

    def _gather_text(self, limits: Limits) -> None:
        training = self._training
        assert training.reviews.text_column is not None
        spans = word_spans(self.vocabulary, training.reviews.text_column)
        twin_groups = training.reviews.twin_groups
        for side in SIDES:
            corpus, excluded = ReviewCorpus.build(
                spans,
                row_ids=training.ids[side],
                other_ids=training.ids[other_side(side)],
                twin_groups=twin_groups,
                n_ids=training.sizes[side],
                limits=limits,
            )
            self.corpora.append(corpus.to(self._device))
            self._excluded[side] = excluded.to(self._device)
        if self.network.reads_own_review:
            # A corpus in which each row is an id of its own, with its review as its document.
            rows = np.arange(len(twin_groups), dtype=np.int32)
            corpus, _ = ReviewCorpus.build(
                spans,
                row_ids=rows,
                other_ids=rows,
                twin_groups=twin_groups,
                n_ids=len(rows),
                limits=TextLimits(self.corpora[USERS].limits.max_length),
            )
            self._own_reviews = corpus.to(self._device)

    def _batches_of(self, rows: Tensor) -> Sequence[Tensor]:
        batches: tuple[Tensor, ...] = rows.split(self._batch_size)
        if len(batches[-1]) >= self.network.smallest_batch:
            return batches
        return [*batches[:-2], torch.cat(batches[-2:])]

    @torch.no_grad()
    def _settle_averages(self, rows: Tensor) -> None:
        """Take the text features' averages afresh, under the weights that will predict."""
        layers = [layer for layer in self.network.modules() if isinstance(layer, Standardiser)]
        if not layers:
            return
        for standardiser in layers:
            standardiser.forget()
        for batch_rows in self._batches_of(rows):
            self._losses(batch_rows)
