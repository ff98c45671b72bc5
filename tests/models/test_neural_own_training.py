"""A user's own loss, optimiser, schedule and graph under `TorchModel`."""

import copy
import dataclasses

import numpy as np
import pytest
from helpers import mse, rebuilt, training_of
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev.core.registry import MODELS

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.optim import lr_scheduler  # noqa: E402

from fastrev.models.neural.engine.stepping import clip_gradients  # noqa: E402
from fastrev.neural import IdEmbeddings, RatingLevels, ReviewEmbedder  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")


def model_with(**members):
    """A model on all the rows at once, whose class has these methods and attributes."""
    if "build_graph_network" not in members:
        members.setdefault("build_network", lambda _, *sizes: Product(*sizes[:2]))
    return type("Mine", (fr.TorchModel,), members)(batch_size=None, epochs=5, clip=False)


class Product(nn.Module):
    def __init__(self, n_users, n_items):
        super().__init__()
        self.users = nn.Embedding(n_users, 3)
        self.items = nn.Embedding(n_items, 3)

    def forward(self, users, items):
        return (self.users(users) * self.items(items)).sum(1)


def test_a_fit_takes_the_steps_of_a_plain_pytorch_loop(small):
    seen = {}

    def before_training(_, module, training):
        seen.update(module=copy.deepcopy(module), training=training)

    def losses(module, users, items, ratings):
        errors = module(users, items) - ratings
        return errors.abs().mean() + 0.1 * module.users.weight.norm(), errors.square().mean()

    model = model_with(
        max_gradient_norm=0.05,
        before_training=before_training,
        training_loss=lambda _, module, batch: losses(module, *batch[:3]),
        build_optimizer=lambda _, module: torch.optim.SGD(module.parameters(), 5, momentum=0.9),
        build_scheduler=lambda _, optimizer: lr_scheduler.StepLR(optimizer, 2, gamma=0.5),
    ).fit(small[0])

    module, training = seen.values()
    optimizer = model.build_optimizer(module)
    scheduler = model.build_scheduler(optimizer)
    for epoch in model.history_:
        optimizer.zero_grad()
        loss, error = losses(module, *map(torch.tensor, (*training.ids, training.ratings)))
        assert epoch.train_mse == pytest.approx(error.item() * small[0].ratings.var(), rel=1e-4)
        loss.backward()
        assert nn.utils.clip_grad_norm_(module.parameters(), 0.05) > 0.05
        optimizer.step()
        scheduler.step()
    torch.testing.assert_close(model.network_.state_dict(), module.state_dict(), atol=1e-4, rtol=0)


def test_a_plateau_follows_the_validation_error_and_a_refit_repeats_it_on_every_row(small):
    errors, sizes = [], []

    class Plateau(lr_scheduler.ReduceLROnPlateau):
        def step(self, error):
            errors.append(error)

    def fitted(validation=None, **members):
        errors.clear()
        sizes.clear()
        return model_with(
            build_scheduler=lambda _, optimizer: Plateau(optimizer),
            before_training=lambda _, module, training: sizes.append(len(training.ratings)),
            **members,
        ).fit(small[0], validation=validation)

    history = fitted(small[1]).history_
    assert errors == [epoch.validation_mse for epoch in history[:-1]]
    history = fitted().history_
    assert errors == [epoch.train_mse for epoch in history[:-1]]

    model = fitted(overfits=True, refits=True)
    chosen_by = [epoch.validation_mse for epoch in model.history_]
    assert model.best_epoch_ == 1 + np.argmin(chosen_by) > 1
    assert errors == chosen_by[:-1] + chosen_by[: model.best_epoch_ - 1]
    assert sizes == [0.9 * len(small[0]), len(small[0])]
    assert len(model.fitted_.rated[0]) == len(small[0])


class Tables(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.ids = IdEmbeddings.normal(sizes, 3, deviation=1)
        self.sparse = nn.Embedding(sizes[1], 1, sparse=True)
        self.offset = nn.Parameter(torch.ones(()))

    def forward(self, users, items):
        products = self.ids.users(users) * self.ids.items(items) + self.ids.users(users)
        return products.sum(1) + self.sparse(items)[:, 0] + self.offset


def test_clipping_counts_sparse_gradients_and_sums_those_of_one_row():
    module = Tables((3, 3))
    module(torch.tensor([0, 0, 2]), torch.tensor([1, 1, 1])).sum().backward()
    clip_gradients(module, 0.5)
    gradients = [module.offset.grad, module.sparse.weight.grad.to_dense()]
    for table in module.ids.users, module.ids.items:
        gradients.append(torch.zeros_like(table.weight))
        for rows, parts in table.take_gradients():
            gradients[-1].index_add_(0, rows, parts)
    assert torch.cat([x.flatten() for x in gradients]).norm() == pytest.approx(0.5)


def test_fastrevs_tables_train_beside_an_optimiser_and_follow_its_schedule(small):
    def tables_after(epochs, gamma):
        model = model_with(
            build_network=lambda _, *sizes: Tables(sizes[:2]),
            build_optimizer=lambda _, module: torch.optim.SGD(module.parameters(), 0.1),
            build_scheduler=lambda _, optimizer: lr_scheduler.ExponentialLR(optimizer, gamma),
        )
        return model.set_params(epochs=epochs).fit(small[0]).network_.ids.users.weight

    assert torch.equal(tables_after(1, gamma=0), tables_after(3, gamma=0))
    assert not torch.equal(tables_after(1, gamma=1), tables_after(3, gamma=1))


@given(st.lists(st.integers(-300, 300), min_size=1, max_size=30), st.integers(2, 6))
def test_the_logits_of_least_cross_entropy_expect_the_mean_rating(hundredths, n_levels):
    ratings = torch.tensor(hundredths) / 100
    levels = RatingLevels(n_levels)
    levels.set_from(ratings)
    is_level = levels.values[levels.nearest(ratings)] == ratings
    assert is_level.all() or len(set(hundredths)) > n_levels

    # The gradient is the predicted shares less the targets', which are the best shares.
    logits = torch.zeros(1, n_levels, requires_grad=True)
    levels.cross_entropy(logits.expand(len(ratings), -1), ratings).mean().backward()
    n_used = len(levels.values.unique())
    best = (1 / n_used - logits.grad).clamp(min=1e-30).log()
    assert levels.expected(best).item() == pytest.approx(ratings.mean().item(), abs=1e-4)


def test_vectors_are_whitened_by_the_rows_that_have_text(small, team):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(len(small[0]), 6)) @ rng.normal(size=(6, 9)) + 30
    vectors[::5] = 0
    reviews = small[0].with_vectors(vectors)
    embedder, found = ReviewEmbedder.learn(training_of(reviews, team), width=4)

    has_text = vectors.any(axis=1)
    expected = np.linalg.svd(vectors[has_text] - vectors[has_text].mean(0), full_matrices=False).U
    expected = expected[:, :4] / np.linalg.norm(expected[:, :4], axis=1, keepdims=True)
    np.testing.assert_allclose(np.abs(found[has_text]), np.abs(expected), atol=1e-3)
    assert not found[~has_text].any()
    np.testing.assert_allclose(embedder.encode(reviews[:50]), found[:50], atol=1e-5)

    # The three directions that only rounding fills are not blown up.
    assert not ReviewEmbedder.learn(training_of(reviews, team))[1][:, 6:].any()
    np.testing.assert_array_equal(
        ReviewEmbedder.learn(training_of(reviews, team), width=None)[1], reviews.vectors
    )


@pytest.mark.parametrize("value", [0, 0.3])
def test_vectors_that_are_all_alike_become_zeros(small, team, value):
    reviews = small[0].with_vectors(np.full((len(small[0]), 5), value))
    assert not ReviewEmbedder.learn(training_of(reviews, team))[1].any()


class MeanVectors(nn.Module):
    """Each id is the mean of its reviews' vectors."""

    def __init__(self, graph):
        super().__init__()
        self.head = nn.Bilinear(graph.vectors.shape[1], graph.vectors.shape[1], 1)

    def encode(self, graph):
        return [
            graph.vectors.new_zeros(n, graph.vectors.shape[1]).index_add(0, ids, graph.vectors)
            / ids.bincount()[:, None]
            for n, ids in [(graph.n_users, graph.users), (graph.n_items, graph.items)]
        ]

    def rate(self, users, items):
        return self.head(users, items)


@dataclasses.dataclass(kw_only=True, eq=False)
class OfVectors(fr.TorchModel):
    needs_text = True
    reads_vectors = True
    learning_rate: float = 0.1

    def vector_width(self):
        return None

    def build_graph_network(self, graph):
        return MeanVectors(graph)


def test_a_graph_module_learns_explains_folds_in_and_loads(tmp_path, monkeypatch):
    users, items = np.divmod(np.arange(1200), 30)
    signs = np.c_[users % 2, items % 2] * 2 - 1
    reviews = fr.Reviews.from_arrays(users, items, 3 + signs.prod(1)).with_vectors(signs)
    train, _, test = reviews[users < 36].split()
    model = OfVectors(clip=False).fit(train)
    assert mse(model, test) < 0.05
    assert model.user_encodings_.shape == (36, 2)

    # A review's weight is the slope of the prediction as that review's vector is stretched.
    evidence = model.explain("0", "1").evidence[0]
    edge = (train.users == "0") & (train.items == evidence.kind.removeprefix("review of "))
    others = train.vectors[train.items == "1"].mean(0)
    part = (
        train.vectors[edge]
        / (train.users == "0").sum()
        @ model.network_.head.weight[0].numpy(force=True)
    )
    assert evidence.weight == pytest.approx(part[0] @ others * train.ratings.std(), abs=1e-3)

    newcomers = reviews[users >= 36]
    monkeypatch.setitem(MODELS, "ofvectors", OfVectors)
    for encodes_new_ids in False, True:
        monkeypatch.setattr(MeanVectors, "encodes_new_ids", encodes_new_ids, raising=False)
        grown = copy.copy(model).fold_in(newcomers)
        errors = grown.predict(newcomers) - newcomers.ratings
        assert (np.mean(errors**2) < 0.05) == encodes_new_ids
        grown.save(tmp_path / "model")
        np.testing.assert_array_equal(
            fr.load(tmp_path / "model").predict(reviews), grown.predict(reviews)
        )


def test_misuse_names_the_cause(small):
    class OneTable(MeanVectors):
        def encode(self, graph):
            return torch.cat(super().encode(graph))

    class WithExtras(Product):
        def forward(self, users, items):
            return super().forward(users, items), self.users.weight

    class OwnLoss(fr.NeuMF):
        def training_loss(self, module, batch):
            pass

    def loss_of(result):
        return lambda _, module, batch: result(module(batch.users, batch.items))

    with_vectors = {"needs_text": True, "reads_vectors": True}
    for members, cause in [
        ({"training_loss": loss_of(torch.mean)}, r"two tensors.* a tensor of shape \(\)\."),
        ({"training_loss": loss_of(lambda x: (x, 0.5))}, r"shape \(1200,\) and float"),
        ({"training_loss": loss_of(lambda x: [x.mean().detach()] * 2)}, "depends on no weight"),
        ({"build_optimizer": lambda *_: None}, "build_optimizer must return .*, not NoneType"),
        ({"build_scheduler": lambda *_: 0.5}, "build_scheduler must return .*, not float"),
        ({"max_gradient_norm": 0}, "max_gradient_norm must be a finite number above 0"),
        ({"build_network": lambda _, *x: WithExtras(*x[:2])}, "one score .* returned tuple"),
        ({"build_network": lambda *_: nn.Linear(1, 1)}, r"forward must take \(users, items\)"),
        (with_vectors, "must write build_graph_network"),
        ({"build_graph_network": lambda *_: Product(1, 1)}, r"methods encode\(graph\) and rate"),
        ({"build_graph_network": lambda _, x: OneTable(x), **with_vectors}, "return two tensors"),
    ]:
        with pytest.raises(fr.SettingError, match=cause):
            model_with(**members).fit(small[0])
    with pytest.raises(fr.SettingError, match="belongs in its own method `losses`"):
        OwnLoss().fit(small[0])
    with pytest.raises(fr.DataError, match="needs review text"):
        OfVectors().fit(rebuilt(small[0], texts=None))
