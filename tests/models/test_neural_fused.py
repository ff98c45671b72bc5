"""The fused training steps against autograd on the modules."""

import dataclasses

import numpy as np
import pytest
from helpers import started_trainer, training_of

import fastrev as fr
from fastrev._kernels.models.attention import attend, attend_gradient, sum_by_place
from fastrev._kernels.models.standardiser import centre, centre_gradient
from fastrev._utils.threads import ThreadPool

torch = pytest.importorskip("torch")

from fastrev.models.neural.engine.runtime import CPU, computing, seeded  # noqa: E402
from fastrev.models.neural.fused import network, text  # noqa: E402
from fastrev.models.neural.layers import SparseEmbedding  # noqa: E402

CNN_MODELS = [fr.DeepCoNN, fr.DeepCoNNPlus, fr.TransNets, fr.TransNetsPlus, fr.NARRE]
SMALL = {"word_vectors": "random", "word_vector_size": 12, "n_filters": 19, "n_factors": 3}


class FloatPooling:
    """`Pooling` by the float kernel, so that near ties fall as they do under autograd."""

    def __init__(self, vectors, documents, n_filters):
        self.documents = documents
        self.vectors = vectors.floats[documents.distinct]

    def pool(self, filters, first):
        self.best, self.winners = self.documents.pool(self.vectors, filters, ThreadPool(1))

    def filter_gradient(self, gradient, first, end):
        part = np.zeros_like(gradient)
        part[first:end] = gradient[first:end]
        return self.documents.filter_gradient(self.vectors, part, self.winners, ThreadPool(1))


class FloatVectors:
    def __init__(self, floats):
        self.floats = floats
        self.n_words = len(floats)


class Gradients(list):
    """Takes the place of the optimiser, and keeps each step's gradients."""

    def __init__(self, module):
        self.module = module

    def step(self):
        found = {name: weight.grad for name, weight in self.module.named_parameters()}
        self.module.zero_grad()
        for name, table in self.module.named_modules():
            if isinstance(table, SparseEmbedding) and table.trainable:
                rows, sums = table.summed(table.take_gradients())
                found |= {name: sums, f"rows of {name}": rows}
        self.append(found)


def two_steps(model, reviews, team, *, fused):
    trainer = started_trainer(model, reviews)
    assert trainer._fused is not None
    if not fused:
        trainer._fused = None
    trainer._stepper = Gradients(trainer.network)
    trainer._settle_averages = lambda rows: None
    with computing(team, training=True), seeded(0, CPU):
        errors = [trainer.train_on(rows) for rows in (torch.arange(100), torch.arange(100, 107))]
    return errors, list(trainer._stepper), dict(trainer.network.named_buffers())


@pytest.mark.parametrize(
    "model",
    [
        fr.NeuMF(n_factors=3),
        *(kind(**SMALL) for kind in CNN_MODELS),
        fr.NARRE(**SMALL, dropout=0, hide_ids=0, n_reviews=2, standardize=False),
        *(kind.from_paper("sachdeva2020").set_params(**SMALL) for kind in CNN_MODELS),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_fused_step_has_the_gradients_of_autograd(model, small, team, monkeypatch):
    monkeypatch.setattr(text, "Pooling", FloatPooling)
    monkeypatch.setattr(network, "FixedVectors", FloatVectors)
    reviews = small[0][:300]
    found = two_steps(model, reviews, team, fused=True)
    expected = two_steps(model, reviews, team, fused=False)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("kind", [fr.DeepCoNNPlus, fr.NARRE])
def test_an_epoch_in_fixed_point_has_the_error_of_one_in_floats(kind, small, monkeypatch):
    model = kind(**SMALL, hide_ids=0, epochs=1, batch_size=50, patience=None)
    # Batches are looked up in several runs, and the last one is short.
    monkeypatch.setattr("fastrev.models.neural.fused.training._ROWS_AT_ONCE", 120)
    reviews = small[0][:420]
    found = model.fit(reviews).predict(reviews)
    monkeypatch.setattr("fastrev.models.neural.fused.choice.fuse", lambda *_: None)
    expected = model.fit(reviews).predict(reviews)
    assert 0 < abs(found - expected).max() < 0.01


def test_autograd_trains_whatever_the_fused_step_would_get_wrong(small, team, tmp_path):
    @dataclasses.dataclass(kw_only=True, eq=False)
    class Frozen(fr.DeepCoNN):
        def before_training(self, module, training):
            module.user_tower.requires_grad_(False)

    def started(model):
        trainer = model._trainer(training_of(small[0][:300], team))
        trainer.initialize()
        return trainer

    usual = started(fr.DeepCoNN(**SMALL))
    assert usual._fused is not None
    vectors = np.random.default_rng(0).standard_normal((len(usual.vocabulary), 12))
    vectors[-1] *= 1000
    lines = [" ".join([w, *map(str, x)]) for w, x in zip(usual.vocabulary, vectors, strict=True)]
    (tmp_path / "outlier.txt").write_text("\n".join(lines))
    for model in (
        Frozen(**SMALL),
        fr.DeepCoNN(**SMALL, train_word_vectors=True),
        fr.DeepCoNN(**SMALL, document_length=40_000),
        fr.DeepCoNN(**SMALL | {"word_vector_size": 400}),
        fr.DeepCoNN(**SMALL | {"word_vectors": tmp_path / "outlier.txt"}),
    ):
        assert started(model)._fused is None


def test_a_layer_that_build_optimizer_freezes_stays_as_it_was(small):
    first_filters = []

    class Frozen(fr.DeepCoNN):
        def build_optimizer(self, module):
            module.user_tower.requires_grad_(False)
            first_filters.append(module.user_tower.filters.clone())
            return super().build_optimizer(module)

    model = Frozen(**SMALL, epochs=1, patience=None).fit(small[0][:300])
    assert torch.equal(model.network_.user_tower.filters, first_filters[0])


def test_a_subclass_that_belongs_to_no_module_can_be_fitted(small):
    names = {"fr": fr}
    exec("class Own(fr.NeuMF):\n    def before_training(self, module, training): pass", names)
    assert np.isfinite(names["Own"](epochs=1).fit(small[0][:300]).predict(small[0][:9])).all()


def test_the_small_kernels_refuse_bad_input():
    x = np.ones((2, 3), np.float32)
    for call in (
        lambda: centre(x, x[0, :2], x[0], 1),
        lambda: centre_gradient(x, x[:1], x, x[0], 0, 1, 1),
        lambda: attend(x, x > 0, x),
        lambda: attend_gradient(x, x, x),
        lambda: sum_by_place(x, np.int64([0, 2]), 2),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
