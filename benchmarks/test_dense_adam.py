"""Bias and MF by the paper's recipe

`from_paper()` trains by dense Adam, which moves every weight at every step. The peer is the same
model under `torch.optim.Adam`, with one table, the fused step, and subnormal numbers flushed. Each
side has its own order of the rows. On Toys, fastrev's time is a whole fit, and PyTorch's is its
steps alone.

The large sets are generated, with the rows, users and items of the paper's. A step of PyTorch's
takes the same time whatever the batch, so its epoch there is estimated from 100 steps.
"""

import math

import numpy as np
import pytest
from bias_question_sets import BATCH_SIZE, Assumptions, generated_split, papers_set
from workloads import THREADS, median_seconds, mse_on, real_split

import fastrev as fr

torch = pytest.importorskip("torch")

EPOCHS = 2
TIMED_STEPS = 100


@pytest.fixture(autouse=True)
def _torch_settings():
    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    yield
    torch.set_flush_denormal(False)


class Peer:
    """Starts as the recipe does, with a row for every id of these reviews, held out or not."""

    def __init__(self, recipe, train):
        from plain_adam import PlainAdam

        self.rng = np.random.default_rng(0)
        self.dropout = getattr(recipe, "dropout", 0.0)
        self.train = train[self.rng.permutation(len(train))]
        self.sizes = len(train.user_column.names), len(train.item_column.names)
        n_factors = getattr(recipe, "n_factors", 0)
        bounds = np.repeat([0, *np.sqrt(6 / (np.add(self.sizes, 1 + n_factors)))], [1, *self.sizes])
        weights = self.rng.uniform(-1, 1, (len(bounds), 1 + n_factors)) * bounds[:, None]
        weights[:, 0] = 0.1
        weights[0, 0] = 4
        self.adam = PlainAdam(weights, recipe.learning_rate, recipe.l2, fused=True)

    def pairs(self, reviews):
        return np.c_[1 + reviews.user_column.codes, 1 + self.sizes[0] + reviews.item_column.codes]

    def mask(self, size):
        return (self.rng.random(size, np.float32) >= self.dropout) / np.float32(1 - self.dropout)

    def run(self, n_epochs, n_rows=None):
        rows = self.train[:n_rows]
        for _ in range(n_epochs):
            ratings = rows.ratings.astype(np.float32)
            self.adam.run_epoch(self.pairs(rows), ratings, BATCH_SIZE, self.mask)

    def mse(self, test):
        predictions = self.adam.predict(self.pairs(test)).detach().numpy()
        return float(np.mean((predictions - test.ratings) ** 2))


@pytest.mark.parametrize("kind", [fr.Bias, fr.MF])
def test_toys(record, kind):
    train, _, test = real_split("toys")
    work = f"{kind.title()} by dense Adam, {EPOCHS} epochs, Toys 5-core"
    model = kind.from_paper(epochs=EPOCHS, patience=None, n_threads=THREADS)
    record(work, "fastrev", median_seconds(lambda: model.fit(train), 3), mse_on(test)(model))
    peers = [Peer(model, train) for _ in range(3)]
    unfitted = iter(peers)
    seconds = median_seconds(lambda: next(unfitted).run(EPOCHS), len(peers))
    record(work, "PyTorch", seconds, peers[0].mse(test))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [(fr.Bias, "Clothing"), (fr.MF, "Instant Video")])
def test_the_papers_sizes(record, kind, name):
    train, _, _ = generated_split(papers_set(name)._replace(thinning=1), Assumptions())
    work = f"{kind.title()} by dense Adam, one epoch, the size of {name} 0-core"
    model = kind.from_paper(epochs=2, patience=None, n_threads=THREADS).fit(train)
    # In the first epoch the ids that no batch has used yet are at rest, which makes it quicker.
    record(work, "fastrev", model.history_[1].seconds - model.history_[0].seconds)
    peer = Peer(model, train)
    seconds = median_seconds(lambda: peer.run(1, TIMED_STEPS * BATCH_SIZE), 3)
    record(work, "PyTorch, estimated", seconds / TIMED_STEPS * math.ceil(len(train) / BATCH_SIZE))
